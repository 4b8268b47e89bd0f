"""The options that commands share, their values as typed records, and the check of an output's path."""

import ast
import codecs
import errno
import json
import os
import re
import stat
import sys
import zipfile
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from .._features.text.spans import SpanLists
from .._features.text.tokenizers import TOKENIZERS, Tokenizer
from .._predict.files.crfsuite import MAGIC
from .._utils import count_threads, suggestion
from ..datasets._binary import ZIP_START
from ..datasets._conll import WHITESPACE
from ..datasets._data_file import STANDARD
from ..datasets._formats import SPAN_FORMATS, TOKEN_FORMATS
from ..datasets._reading import refuse_options
from ..datasets._span_json import KEY_ROLES
from ..datasets._spans import checked_keys, write_spans

Options = TypeVar("Options", bound=NamedTuple)

MANY: dict[str, Any] = {"action": "append", "default": []}  # for an option that may be repeated

# Each core costs memory: a copy of the gradient in training, or of the model in tagging. More would gain little.
_MAX_DEFAULT_CORES = 16
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_TEXT_PARAMETERS = ("model", "revision", "cache_dir")  # even if they look like numbers


def typed(record: type[Options], arguments: Namespace) -> Options:
    """Fill a record, and those nested in it, with the parsed arguments of the same names."""
    values = {name: value for name, value in vars(arguments).items() if name in record._fields}
    nested = {
        name: typed(kind, arguments)
        for name, kind in record.__annotations__.items()
        if hasattr(kind, "_fields")
    }
    return record(**values, **nested)  # type: ignore[call-overload]


def add_data_arguments(parser: ArgumentParser, *, labelled: bool = True) -> Any:
    add = parser.add_argument
    add("file", metavar="FILE", nargs="?", default=STANDARD, help="default: standard input")
    add("more_files", metavar="FILE", nargs="*", default=(), help="more files, folders or zip archives")
    add("-q", "--quiet", action="store_true", help="show no progress and no summary")
    group = parser.add_argument_group(
        "reading FILE", "A column is a number from 0, a name in the header, a CoNLL-U field or a JSON key."
    )
    add, formats = group.add_argument, (*TOKEN_FORMATS, "spans", *SPAN_FORMATS)
    columns: dict[str, Any] = {"type": comma_list, "metavar": "A,B"}
    text = f"{', '.join(formats)}; by default told from the file"
    add("--format", choices=formats, metavar="NAME", help=text)
    add("--columns", help="the input columns", **columns)
    if labelled:
        add("--label", metavar="COLUMN", help="the labels' column; in CoNLL-U also misc:KEY or upos,feats")
        add("--label-names", help="names for JSON labels 0, 1, ...", **columns)
        add("--label-file", metavar="FILE", help="the tags, if FILE has only words, a sentence on each line")
        add("--max-length", type=int, metavar="N", help="cut longer sequences, never inside a span")
    add("--sentence", help="the column of sentence ids; '' for none", **columns)
    add("--numeric", help="input columns that hold measurements", **columns)
    add("--separator", type=_separator, metavar="TEXT", help=f"also tab, space or {WHITESPACE} (either one)")
    add("--header", action=BooleanOptionalAction, help="whether the first row names the columns")
    add("--comment", action="append", metavar="TEXT", help="skip just lines that start so; may be repeated")
    add("--skip-lines", type=int, default=0, metavar="N", help="skip a title of N lines")
    add("--encoding", type=_encoding, default="utf-8", metavar="NAME", help="default: utf-8")
    add = parser.add_argument_group("raw text, and spans marked by offsets").add_argument
    text = f"{', '.join(TOKENIZERS)}, or a regular expression that matches a token"
    add("--tokenizer", type=tokenizer, metavar="NAME", help=text)
    add("--text-key", metavar="KEY", help="the JSON key of the text (default: text)")
    add("--utf16", action=BooleanOptionalAction, help="whether offsets count UTF-16 units, as a browser's do")
    text = f"where other files keep their {', '.join(KEY_ROLES)}"
    add("--keys", type=_keys, metavar="ROLE=KEY,...", help=text)
    add("--record", metavar="NAME", help="the XML element that holds one text")
    if labelled:
        add("--annotator", metavar="NAME", help="read only this person's spans (default: merge them all)")
        add("--unannotated", choices=("keep", "drop"), help="for texts that nobody seems to have opened")
        add("--on-error", choices=("raise", "skip"), help="skip leaves bad records out, and counts them")
    return group


def _keys(text: str) -> dict[str, str]:
    try:
        return checked_keys(dict(map(assignment, comma_list(text))))
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def tokenizer(text: str) -> Tokenizer:
    if text in TOKENIZERS:
        return text
    if text.isalpha() or not text:
        raise ArgumentTypeError(f"there is no tokenizer {text!r}. {suggestion(text, TOKENIZERS)}")
    try:
        return re.compile(text)
    except re.error as error:
        raise ArgumentTypeError(f"{text!r} is no regular expression: {error}") from None


def comma_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def _separator(text: str) -> str:
    if not text:
        raise ArgumentTypeError("it cannot be empty")
    return _SEPARATORS.get(text, text)


def _encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except LookupError:
        raise ArgumentTypeError(f"there is no text encoding {name!r}") from None


def add_alignment_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("spans that do not fit the tokens").add_argument
    add("--on-cut", choices=("widen", "drop", "error"), help="for one that cuts a token (default: widen)")
    choices = "nest", "longest", "shortest", "error"
    add("--on-overlap", choices=choices, help="which to keep (default: nest; for convert, longest)")


def add_jobs_argument(group: Any) -> None:
    text = f"cores to use, or -1 for every one (default: all, up to {_MAX_DEFAULT_CORES})"
    group.add_argument("-j", "--jobs", dest="n_jobs", type=int, metavar="N", help=text)


def default_cores() -> int:
    return min(count_threads(-1), _MAX_DEFAULT_CORES)


def add_model_arguments(parser: ArgumentParser) -> None:
    """The model that `tag` or `eval` runs, and how."""
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model of skcrf or CRFsuite")
    add("--threshold", type=float, metavar="P", help="in raw text, take every span at least this probable")
    add_jobs_argument(parser)
    add_encoder_settings(parser, "device=cuda, or model=FOLDER if it moved")


def add_tool_arguments(group: Any) -> None:
    group.add_argument("--from-name", metavar="NAME", help="Label Studio's Labels tag (default: label)")
    group.add_argument("--to-name", metavar="NAME", help="Label Studio's Text tag (default: text)")


class ToolNames(NamedTuple):
    """The tags of a Label Studio project."""

    from_name: str | None
    to_name: str | None

    def check(self, to: str) -> None:
        if to != "label-studio":
            refuse_options(self, self._fields, "any output but --to label-studio")

    def write(self, texts: list[str], spans: SpanLists, output: str, to: str, fields: Any = None) -> None:
        names = {name: value for name, value in self._asdict().items() if value}
        write_spans(texts, spans, destination(output), format=to, fields=fields, **names)


def add_encoder_settings(group: Any, examples: str) -> None:
    text = f"a parameter of the encoder, such as {examples}"
    group.add_argument("--encoder-set", type=assignment, metavar="NAME=VALUE", help=text, **MANY)


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals and value):
        raise ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name, value


def parse_value(text: str) -> Any:
    """JSON or a Python literal, or else the text itself."""
    for parse in json.loads, ast.literal_eval:
        with suppress(ValueError, SyntaxError, RecursionError):
            return parse(text)
    return text


def parameters_in(
    assignments: Iterable[tuple[str, str]], known: Collection[str], owner: str
) -> dict[str, Any]:
    texts = {name.replace("-", "_"): text for name, text in assignments}
    check_names(texts, known, owner)
    return {name: text if name in _TEXT_PARAMETERS else parse_value(text) for name, text in texts.items()}


def check_names(names: Iterable[str], known: Collection[str], owner: str) -> None:
    if unknown := set(names) - set(known):
        name = min(unknown)
        raise ValueError(f"{owner} has no parameter {name!r}. {suggestion(name, known)}")


def check_output(output: str, *inputs: str | None, is_model: bool = False, to: str | None = None) -> None:
    """Refuse an output that cannot be written, or that is one of the inputs under any name."""
    if to == "brat":  # its writer replaces no file
        if output == STANDARD or os.path.isfile(output):
            raise ValueError("--to brat needs a folder: give -o its path.")
        return
    if is_model and output == STANDARD:
        raise ValueError("A model needs a file: give -o a path.")
    if output == STANDARD and sys.stdout is None:
        raise ValueError("Standard output is closed, so the result has nowhere to go.")
    target = file_identity(output, sys.stdout)
    if target and any(file_identity(path, sys.stdin) == target for path in _files_of(inputs)):
        name = "Standard output" if output == STANDARD else output
        raise ValueError(f"{name} is also an input, which would be lost. Choose another output.")
    if output == STANDARD:
        return
    try:
        _try_writing(output)
        if is_model and os.path.isfile(output) and os.path.getsize(output) and not is_model_file(output):
            raise ValueError(f"{output} is no model, and would be lost. Remove it, or choose another output.")
    except OSError as error:
        raise ValueError(f"Cannot write {output}: {error.strerror}.") from None


def is_model_file(path: str) -> bool:
    """A damaged zip archive counts as one, so that it is reported and replaced as a model."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        if (start := file.read(4)) != ZIP_START:
            return start == MAGIC
        try:
            return "model.json" in zipfile.ZipFile(file).namelist()
        except (zipfile.BadZipFile, ValueError, NotImplementedError):
            return not path.lower().endswith(".zip")


def _files_of(inputs: Iterable[str | None]) -> Iterator[str]:
    """A folder stands for the files in it."""
    for path in filter(None, inputs):
        yield path
        if os.path.isdir(path):
            yield from map(str, Path(path).rglob("*"))
        elif path.endswith(".ann"):
            yield path.removesuffix(".ann") + ".txt"


def file_identity(path: str, standard_stream: Any) -> tuple[int, int] | None:
    try:
        status = os.fstat(standard_stream.fileno()) if path == STANDARD else os.stat(path)
    except (OSError, AttributeError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _try_writing(path: str) -> None:
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if not os.path.basename(path) or (mode is not None and stat.S_ISDIR(mode)):
        raise OSError(errno.EISDIR, "it names a folder, not a file")
    if mode is not None and not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    if mode is None or stat.S_ISREG(mode):
        import tempfile  # slow to import, and standard output needs none

        tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(path))).close()


def destination(output: str) -> Any:
    """The path or the stream that the writers of data files take."""
    return sys.stdout.buffer if output == STANDARD else output
