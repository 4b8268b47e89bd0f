"""The fields of a CoNLL-U file, and what names such as "misc:name" and "upos,feats" pick from them."""

import re
from collections.abc import Callable
from operator import itemgetter

from .._utils import InputError, ParameterError, describe, suggestion
from ._reading import Lines

FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
RANGE_OR_EMPTY_NODE = re.compile(r"[0-9]+[-.][0-9]+")
DECLARATION = re.compile(r"#\s*global\.columns\s*=(.*)", re.DOTALL)

Row = list[str]


class Fields:
    """The names of a file's fields, in lower case."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self.id_position = names.index("id") if "id" in names else None

    @classmethod
    def of(cls, lines: Lines) -> "Fields":
        """Those that CoNLL-U Plus declares, or else the usual ten, and then any that ``skcrf tag`` added."""
        fields = cls(list(FIELDS))
        for _, line in lines.ahead():
            row = line.rstrip(" \t\r\n").split("\t")
            if declared := DECLARATION.match(line):
                fields = cls(declared[1].lower().split())
            elif row != [""] and fields.is_word(row):
                added = [
                    "predicted",
                    *(f"field{number}" for number in range(len(fields.names) + 1, len(row))),
                ]
                return cls(fields.names + added) if len(row) > len(fields.names) else fields
        return fields

    def is_word(self, row: Row) -> bool:
        """Whether it is no comment, range or empty node."""
        if row[0].startswith("#"):
            return self.names[:1] != ["id"] and len(row) >= len(self.names) > 1
        position = self.id_position
        return position is None or position >= len(row) or not RANGE_OR_EMPTY_NODE.fullmatch(row[position])

    def reader(self, option: str, name: str, *, is_label: bool = False) -> Callable[[Row], str]:
        """A function from a word's row to the value of a field, or of one key in it."""
        position, key = self._locate(option, name)
        if not key:
            return itemgetter(position)
        absent = "O" if is_label and self.names[position] == "misc" else "_"
        pattern = re.compile(rf"(?:^|\|){re.escape(key)}=([^|]+)")
        return lambda row: found[1] if (found := pattern.search(row[position])) else absent

    def label_reader(self, label: str) -> Callable[[Row], str]:
        readers = [self.reader("label", name, is_label=True) for name in _parts(label)]
        return readers[0] if len(readers) == 1 else lambda row: "|".join([read(row) for read in readers])

    def label_writer(self, label: str) -> Callable[[Row, str], Row]:
        """A function that gives a word's row with a label where `label_reader` finds it."""
        places = [self._locate("label", name) for name in _parts(label)]
        if any(not key and self.names[position] not in ("upos", "deprel") for position, key in places[:-1]):
            raise InputError(
                f"A label of the fields {label} cannot be split again, as more than the last may hold a '|'.",
                hint="Use --to conll or --to jsonl.",
            )

        def write(row: Row, tag: str) -> Row:
            row = list(row)
            for (position, key), value in zip(places, tag.split("|", len(places) - 1), strict=True):
                row[position] = _with_key(row[position], key, value) if key else value
            return row

        return write

    def _locate(self, option: str, name: str) -> tuple[int, str]:
        """The position of the field, and the key or ""."""
        if not isinstance(name, str):
            raise ParameterError(f"{option} must name a CoNLL-U field, not {describe(name)}.")
        choices = [field for field in self.names if field != "id"]
        if name.lower() in choices:  # the name of a declared field may hold a colon
            return self.names.index(name.lower()), ""
        field, _, key = name.rpartition(":")
        if field.lower() not in choices or not key:
            raise ParameterError(
                f"{option} asks for {name!r}, which is no field. {suggestion(name, choices)}"
            )
        return self.names.index(field.lower()), key


def _parts(label: str) -> list[str]:
    return [name.strip() for name in label.split(",")] if isinstance(label, str) else [label]


def _with_key(field: str, key: str, value: str) -> str:
    """Sorted by key if it was, as FEATS must be."""
    pairs = [pair for pair in field.split("|") if pair != "_" and not pair.startswith(f"{key}=")]
    was_sorted = pairs == sorted(pairs, key=str.lower)
    if value != "_":
        pairs.append(f"{key}={value}")
    return "|".join(sorted(pairs, key=str.lower) if was_sorted else pairs) or "_"
