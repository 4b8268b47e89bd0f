"""WebAnno TSV 3, which INCEpTION exports: each sentence's text, and then a row for each token."""

import re
from itertools import groupby

from .._features.text.spans import TextSpan
from .._utils import Hint, InputError, describe
from ._reading import Lines, ReadOptions
from ._span_records import Records

WEBANNO_START = "#FORMAT=WebAnno TSV 3"

_ROW = re.compile(r"\d+-\d+(\.\d+)?\t(\d+)-(\d+)\t([^\t]*)\t(.*)")
_VALUE = re.compile(r"((?:\\.|[^\\|\[])+)(?:\[(\d+)\])?")  # a label, and the number of its span
_ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "b": "\b"}


def is_webanno(lines: Lines) -> bool:
    return lines.first_text().startswith(WEBANNO_START)


def read_webanno(lines: Lines, options: ReadOptions, records: Records) -> None:
    numbered = [(number, line.rstrip("\r\n")) for number, line in lines]
    layers = [line[6:].rstrip().split("|") for _, line in numbered if line.startswith("#T_SP=")]
    columns = [
        (layer.rpartition(".")[2], feature) for layer, *features in layers for feature in features or [""]
    ]
    # A project's export has annotation/DOCUMENT/USER.tsv, and the agreed version under curation/.
    kind, document, user = ("", "", "", *(records.file.with_suffix("").parts if records.file else ()))[-3:]
    if user == "INITIAL_CAS":  # the document as it was imported
        return
    column = _label_column(columns, lines.name, records)
    # A document is exported once it was opened, even if nothing was marked in it.
    tool = "inception" if column is None and kind == "annotation" else "inline"
    blocks = (
        list(block) for is_filled, block in groupby(numbered, lambda pair: bool(pair[1].strip())) if is_filled
    )
    for index, block in enumerate(blocks):
        if texts := [_unescaped(line[6:]) for _, line in block if line.startswith("#Text=")]:
            with records.at(f"{lines.name}, line {block[0][0]}"):
                text, rows = "\n".join(texts), [line for _, line in block if not line.startswith("#")]
                spans = [] if column is None else _spans(text, rows, column, columns[column], records)
                about = {"task": (document, index), "annotator": user, "rank": (kind == "curation", "")}
                records.add(text, spans, {}, tool=tool, **about if kind in ("annotation", "curation") else {})


def _label_column(columns: list[tuple[str, str]], name: str, records: Records) -> int | None:
    """A file declares only the layers that it uses, so one among several may lack that of the others."""
    names = [".".join(filter(None, column)) for column in columns]
    chosen = (records.options.keys or {}).get("type")
    found = [i for i, each in enumerate(names) if (chosen or "NamedEntity.value") in (each, columns[i][1])]
    if not names or (chosen and not found and records.file):
        records.remarks[f"files without the feature {chosen}, which have no spans"] += bool(chosen)
        return None
    found = found if found or chosen else list(range(len(names)))
    if len(found) == 1 and (chosen or records.feature in (None, names[found[0]])):
        records.feature = names[found[0]]
        return found[0]
    others = f", and the files before it have {records.feature}" if records.feature else ""
    likeliest = records.feature or names[-1]
    raise InputError(
        f"Cannot tell which feature of {name} holds the types: it has {', '.join(names)}{others}.",
        hint=Hint(
            f"Name it, as in keys={{'type': {likeliest!r}}}.", f"Name it, as in --keys type={likeliest}."
        ),
    )


def _spans(
    text: str, rows: list[str], column: int, name: tuple[str, str], records: Records
) -> list[TextSpan]:
    """Tokens are looked up in the text, since the offsets count UTF-16 units from the start of the document."""
    spans: dict[object, TextSpan] = {}
    token_start = token_end = token_offset = 0
    for line in rows:
        row = _ROW.fullmatch(line)
        if not row or column >= len(cells := row[5].split("\t")):
            raise InputError(f"expected an id, offsets, a token and its features, not {describe(line)}.")
        # INCEpTION writes a token as it is, but other programs escape it as they do a label.
        token = (
            row[4]
            if len(row[4].encode("utf-16-le")) == 2 * (int(row[3]) - int(row[2]))
            else _unescaped(row[4])
        )
        if row[1]:  # a part of the token above
            units = text[token_start:token_end].encode("utf-16-le")[: 2 * (int(row[2]) - token_offset)]
            start = token_start + len(units.decode("utf-16-le", "ignore"))
        else:
            start = token_start = text.find(token, token_end)
            token_end, token_offset = start + len(token), int(row[2])
        if start < 0:
            raise InputError(f"the token {token!r} is not in the text of its sentence.")
        for label, number in _VALUE.findall(cells[column]):
            if label == "*" and name[1]:
                records.remarks["tokens in spans without a type, which are left out"] += 1
            elif label != "_":
                key = number or object()
                first = spans[key].start if key in spans else start
                spans[key] = TextSpan(
                    first, start + len(token), name[0] if label == "*" else _unescaped(label)
                )
    return list(spans.values())


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), text) if "\\" in text else text
