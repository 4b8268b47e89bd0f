"""`read_spans`, which tells the formats apart."""

import os
import warnings
from pathlib import Path

from ..._features.text.spans import Triple
from ..._utils import Hint, InputError, check_flags, check_option, describe
from .._reading import File, name_of, open_lines
from .json_formats import read_json
from .records import Records
from .standoff import PUBTATOR_TEXT, is_brat, read_brat, read_pubtator

JSON_FORMATS = ("doccano", "prodigy", "spacy", "label-studio")  # one reader knows them by their keys
FORMATS = (*JSON_FORMATS, "brat", "pubtator", "xml")


def read_spans(
    path: File,
    *,
    format: str = "auto",
    text_key: str | None = None,
    utf16: bool | None = None,
    encoding: str = "utf-8",
) -> tuple[list[str], list[list[Triple]]]:
    """Read texts and their spans from an annotation tool's export.

    Where the file quotes a span's text, its offsets are checked against that. One warning counts whatever
    was left out or converted.

    Parameters
    ----------
    path : path or open file
        For brat, a folder or one ``.ann`` file. A name that ends in ``.gz`` is decompressed.
    format : {"auto", "doccano", "prodigy", "spacy", "label-studio", "brat", "pubtator", "xml"}
        "auto" goes by the content.
    text_key : str, optional
        The key of the text in JSON, if it is not "text".
    utf16 : bool, optional
        Whether offsets count UTF-16 units, in which most emoji are two. By default they count characters,
        unless the quoted texts of a record's spans show otherwise.
    encoding : str, default="utf-8"
        The encoding of a path or a binary file.

    Returns
    -------
    texts : list of str
    spans : list of lists of (start, end, type)
        For each text, its spans in characters, with `end` exclusive.
    """
    check_option("format", format, ("auto", *FORMATS))
    if utf16 is not None:
        check_flags(utf16=utf16)
    records, name = Records(None if utf16 is None else bool(utf16)), name_of(path)
    is_path = isinstance(path, (str, os.PathLike))
    if format == "brat" or (format == "auto" and is_path and is_brat(name)):
        if not is_path:
            raise InputError(
                "brat keeps texts and spans in separate files, so give the path of their folder."
            )
        read_brat(Path(name), encoding, records)
    else:
        with open_lines(path, encoding) as lines:
            content = "".join(line for _, line in lines).replace("\r\n", "\n")
        format = _format_of(content, name) if format == "auto" else format
        if format in JSON_FORMATS:
            read_json(content, name, records, text_key)
        elif format == "xml":
            from .inline_xml import read_xml  # its parser is slow to import

            read_xml(content, name, records)
        else:
            read_pubtator(content, name, records)
    if warning := records.warning(name):
        warnings.warn(warning, stacklevel=2)
    return records.texts, records.spans


def _format_of(content: str, name: str) -> str:
    first = content.lstrip().partition("\n")[0]
    if not first or first.startswith(("{", "[")):
        return JSON_FORMATS[0]
    if first.startswith("<"):
        return "xml"
    if PUBTATOR_TEXT.match(first):
        return "pubtator"
    raise InputError(
        f"{name} is not JSON, XML or PubTator: it starts with {describe(first)}.",
        hint=Hint(
            "For brat, give the folder. For a token on each line, use read_conll.",
            "For brat, give the folder. For a token on each line, give --format conll.",
        ),
    )


def sample_annotations() -> Path:
    """The path of a small annotation file in doccano's format, for examples and first trials.

    It holds the sentences of `load_sample` as raw text, with their people, places and organisations. They
    were written by a language model and are model-labelled.
    """
    return Path(__file__).parents[1] / "sample.jsonl"
