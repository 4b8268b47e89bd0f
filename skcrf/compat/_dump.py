"""A model's contents, as python-crfsuite shows them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .._matrix import Rows, Vocabulary
from .._model import ChainModel
from ..io._crfsuite_format import format_model, parse_header

_COUNTS = ("magic", "size", "type", "version", "num_features", "num_labels", "num_attrs")
_PLACES = ("off_features", "off_labels", "off_attrs", "off_labelrefs", "off_attrrefs")


@dataclass(repr=False)
class ParsedDump:
    """What `Tagger.info` returns. As in python-crfsuite, numbers other than weights are strings."""

    header: dict[str, str]
    labels: dict[Any, str]
    attributes: dict[str, str]
    transitions: dict[tuple[Any, Any], float]
    state_features: dict[tuple[Any, ...], float]


def header_of(model: ChainModel, content: bytes | None = None) -> dict[str, str]:
    """The header of the model's file, or of the one that it would have."""
    if content is None:
        labels, attributes = (
            Vocabulary(map(str, model.labels.values)),
            model.space.sparse.names or Vocabulary(),
        )
        transitions = Rows.from_array(model.weights.transitions.between)
        content = format_model(labels, attributes, model.weights.state, transitions)
    fields = parse_header(content)
    texts = [field.decode() if isinstance(field, bytes) else str(field) for field in fields[: len(_COUNTS)]]
    return dict(
        zip(_COUNTS + _PLACES, texts + [f"0x{place:X}" for place in fields[len(_COUNTS) :]], strict=True)
    )


def contents_of(model: ChainModel, header: dict[str, str]) -> ParsedDump:
    labels, attributes = (
        {name: str(number) for number, name in enumerate(names)}
        for names in (model.labels.values, model.space.sparse.names or ())
    )
    return ParsedDump(header, labels, attributes, dict(model.transition_features), dict(model.state_features))


def as_text(dump: ParsedDump) -> Iterator[str]:
    sections = {
        "FILEHEADER": (f"{name}: {value}" for name, value in dump.header.items()),
        "LABELS": (f"{number:>5}: {label}" for label, number in dump.labels.items()),
        "ATTRIBUTES": (f"{number:>5}: {name}" for name, number in dump.attributes.items()),
        "TRANSITIONS": (f"(1) {a} --> {b}: {weight:f}" for (a, b), weight in dump.transitions.items()),
        "STATE_FEATURES": (f"(0) {a} --> {b}: {weight:f}" for (a, b), weight in dump.state_features.items()),
    }
    for title, lines in sections.items():
        yield f"{title} = {{\n"
        yield from (f"  {line}\n" for line in lines)
        yield "}\n\n"
