"""XML whose root holds a record in each child, with an element around each span: parserator and AnyStyle."""

from typing import TYPE_CHECKING

from .._features.text.spans import TextSpan
from .._utils import InputError
from ._reading import Lines, ReadOptions, suffix_of
from ._recognising import mostly
from ._span_records import Records, text_of

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element


def is_xml(lines: Lines) -> bool:
    first = lines.first_text().strip()
    if lines.live or not first.startswith("<"):  # the format cannot be read as it arrives
        return False
    texts = [text.strip() for _, text in lines.sample() if text]
    # A column file may have lines of markup too, but most of its lines are rows.
    is_named = suffix_of(lines.name) == "xml" or first.startswith("<?xml")
    if is_named and not mostly(["\t" in text or text in ("<s>", "</s>") for text in texts]):
        return True
    has_rows = any("\t" in text and not text.startswith("<") for text in texts)
    return mostly([text.startswith("<") and text.endswith(">") for text in texts]) and not has_rows


def read_xml(lines: Lines, options: ReadOptions, records: Records) -> None:
    from xml.etree import ElementTree  # slow to import

    content, name = text_of(lines), lines.name
    try:
        root = ElementTree.fromstring(content.lstrip())
        if not all(map(_has_only_fields, root)):
            found = [_running_text(record) for record in root]
        else:
            # parserator gives each word an element of its own, where AnyStyle's sequences have whole fields.
            fields = [field for record in root for field in record]
            by_word = root.find("sequence") is None and all(len((f.text or "").split()) <= 1 for f in fields)
            found = [_joined_fields(record, by_word) for record in root]
    except (ElementTree.ParseError, RecursionError) as error:
        raise InputError(f"{name} is not XML that can be read: {error}.") from None
    if found and not any(spans for _, spans in found):
        raise InputError(
            f"{name} marks no spans: expected a root, records in it, and an element around each span."
        )
    for text, spans in found:
        records.texts.append(text)
        records.spans.append([span[:3] for span in spans])


def _has_only_fields(record: "Element") -> bool:
    """Whether nothing but layout lies between its elements, and none of them holds another."""
    between = [record.text or "", *(field.tail or "" for field in record)]
    are_apart = record.tag == "sequence" or all(between[1:-1])
    return are_apart and not "".join(between).strip() and not any(map(len, record))


def _joined_fields(record: "Element", by_word: bool) -> tuple[str, list[TextSpan]]:
    pieces: list[str] = []
    spans: list[TextSpan] = []
    for field in record:
        if piece := " ".join((field.text or "").split()):
            start = spans[-1].end + 1 if spans else 0
            end, kind = start + len(piece), _type_of(field)
            if by_word and spans and spans[-1].type == kind:
                start = spans.pop().start
            pieces.append(piece)
            spans.append(TextSpan(start, end, kind))
    return " ".join(pieces), spans


def _running_text(record: "Element") -> tuple[str, list[TextSpan]]:
    spans = []

    def walk(element: "Element", place: int) -> int:
        place += len(element.text or "")
        for child in element:
            end = walk(child, place)
            if end > place:
                spans.append(TextSpan(place, end, _type_of(child)))
            place = end + len(child.tail or "")
        return place

    walk(record, 0)
    return "".join(record.itertext()), sorted(spans, key=lambda span: span[:2])


def _type_of(element: "Element") -> str:
    return element.tag.rpartition("}")[2]  # without its namespace
