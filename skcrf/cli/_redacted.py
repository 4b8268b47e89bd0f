"""``skcrf tag --to redacted``."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from .._predict.redaction import check_replacement, redact
from .._utils import plural
from ..datasets._data_file import STANDARD, DataFile, TextRecord
from ..datasets._span_writers import json_line
from ._options import check_output
from ._tagged import Batch, TagOptions, write_parts


def write_redacted(batches: Iterable[Batch], source: DataFile, options: TagOptions) -> None:
    """The output keeps the input's encoding. Several files go to a folder."""
    replacement = "[{type}]" if options.replacement is None else options.replacement
    check_replacement(replacement)
    parts = _redacted(batches, replacement)
    if not source.files:
        check_output(options.output, options.model, options.file)
        write_parts(options.output, (part for _, part in parts), options.reading.encoding)
        return
    import tempfile  # slow to import

    folder = _empty_folder(options.output, source)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder) as staging:  # so that a failure leaves no file
        count = 0
        for name, own in groupby(parts, lambda pair: pair[0].path):
            (path := Path(staging, str(name))).parent.mkdir(parents=True, exist_ok=True)
            write_parts(str(path), (part for _, part in own), options.reading.encoding)
            count += 1
        for path in list(Path(staging).iterdir()):
            path.rename(folder / path.name)
    options.console.note(f"Wrote {plural(count, 'file')} to {folder}. Their names are not redacted.")


def _redacted(batches: Iterable[Batch], replacement: str) -> Iterator[tuple[TextRecord, str]]:
    """A record loses its other keys, since any of them may repeat what a span says."""
    for records, spans in batches:
        texts = redact([record.text for record in records], spans, replacement)
        for record, text in zip(records, texts, strict=True):
            yield record, text.join(record.margins) if record.margins else json_line({"text": text}) + "\n"
        yield records[-1], ""


def _empty_folder(output: str, source: DataFile) -> Path:
    """Old files would pass for redacted ones, and might be the input."""
    folder = Path(output)
    if output == STANDARD or folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        raise ValueError(f"The redacted files of {source.name} need a new or empty folder: give -o its path.")
    counts = Counter(str(file.path).casefold() for file in source.files)
    for file in source.files:
        if Path(file.path).anchor or ".." in Path(file.path).parts:
            raise ValueError(f"{file.name} would be written outside {output}.")
        if counts[str(file.path).casefold()] > 1:
            raise ValueError(f"Several files are named {file.path}. Give the folder that holds them all.")
    folder.mkdir(parents=True, exist_ok=True)
    return folder
