"""Binary files. Parquet and spaCy's become JSON lines, and the others are refused as what they are."""

import json
import re
import zlib
from collections.abc import Iterator
from importlib import import_module
from typing import IO, Any

from .._utils import InputError

ZIP_START = b"PK\x03\x04"

_UNPACK = "Unpack it first."
_PARQUET, _SPACY = rb"PAR1\x15", rb"x\x9c"
_OTHERS = {
    ZIP_START: ("a zip archive", _UNPACK),
    rb"\x1f\x8b": ("compressed by gzip", "Unpack it, or give its path with the suffix .gz."),
    rb"BZh.1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|\(\xb5/\xfd": ("a compressed archive", _UNPACK),
    rb".{257}ustar[ \0]{2}|.{257}ustar\x0000": ("a tar archive", _UNPACK),
    rb"\xd0\xcf\x11\xe0": ("a file of Excel or Word", "Save it as CSV or as plain text."),
    rb"%PDF-\d": ("a PDF file", "Extract its text first."),
    rb"SQLite format 3\0": ("an SQLite database", "Export the annotations from the tool that made it."),
    rb"ARROW1\0|\xff{4}": ("an Arrow file", "Save the data as Parquet or as JSON lines."),
    rb"\x80[\x02-\x05]": ("a pickle", "Save its data as JSON lines."),
    rb"\x93NUMPY|\x89HDF": ("a file of arrays", "Save its data as JSON lines."),
    rb"\x89PNG|\xff\xd8\xff": ("an image", ""),
    rb"lCRF.{4}FOMC": ("a model of CRFsuite", ""),
}


def as_json_lines(file: IO[bytes], name: str) -> str | None:
    """The records of a binary file, or None for a file of text, which stays unread."""
    start = file.peek(300)[:300] if hasattr(file, "peek") and not file.isatty() else b""
    if start.isascii() and not re.search(rb"[\0-\x08\x15\x1a]|\A%PDF|\ABZh", start):
        return None
    for pattern, (kind, advice) in _OTHERS.items():
        if re.match(pattern, start, re.DOTALL):
            raise InputError(f"{name} is {kind}, not text.", hint=advice)
    read = _parquet_rows if re.match(_PARQUET, start) else _spacy_docs if re.match(_SPACY, start) else None
    if read is None:
        return None
    try:
        return "".join(json.dumps(record, default=str) + "\n" for record in read(file.read(), name))
    except (ValueError, KeyError, OSError, zlib.error) as error:
        raise InputError(f"{name} is damaged: {error}") from None


def _library(module: str, name: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise ImportError(f"Reading {name} needs {package}: pip install {package}") from None


def _parquet_rows(content: bytes, name: str) -> Iterator[dict[str, Any]]:
    """Hugging Face stores labels as integers, and their names in the schema."""
    file = _library("pyarrow.parquet", name).ParquetFile(_library("pyarrow", name).BufferReader(content))
    about = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
    names = {}
    for key, feature in about.get("info", {}).get("features", {}).items():
        match feature:
            case [{"names": list(labels)}] | {"feature": {"names": list(labels)}}:
                names[key] = dict(enumerate(labels))
    for row in file.read().to_pylist():
        named = [key for key in names if row.get(key)]
        yield row | {key: [names[key].get(number, number) for number in row[key]] for key in named}


def _spacy_docs(content: bytes, name: str) -> Iterator[dict[str, Any]]:
    documents = _library("spacy.tokens", name).DocBin().from_bytes(content)
    for doc in documents.get_docs(_library("spacy.vocab", name).Vocab()):
        groups = (doc.ents, *doc.spans.values())
        spans = {(span.start_char, span.end_char, span.label_) for group in groups for span in group}
        record = {"text": doc.text, "ents": sorted(span for span in spans if span[2])}
        yield record if doc.spans or doc.has_annotation("ENT_IOB") else record | {"answer": "ignore"}
