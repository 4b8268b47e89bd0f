"""XML: BioC, i2b2's tags below a text, or an element around each span, as in parserator, AnyStyle and TEI."""

from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

from .._features.text.spans import TextSpan
from .._utils import Hint, InputError
from ._bioc import as_bioc_json, bioc_document
from ._offsets import quoted_span
from ._reading import Lines, ReadOptions, suffix_of
from ._recognising import mostly
from ._span_records import Records, text_of

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

TypeOf = Callable[["Element"], str]

# These elements say only that there is a span, and leave its type to an attribute.
_GENERIC = ("enamex", "timex", "numex", "rs", "name", "ne", "entity", "span", "seg", "mark", "annotation")
_TYPE_ATTRIBUTES = ("type", "label", "class", "category")
_OFFSET_ATTRIBUTES = {"start", "begin", "offset", "charOffset", "StartNode", "START"}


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

    name, type_key = lines.name, (options.keys or {}).get("type")
    try:
        root = ElementTree.fromstring(text_of(lines).lstrip())
        if options.record:
            _read_inline(root, options.record, type_key, name, records)
        elif root.tag == "collection" and root.find("document/passage") is not None:
            for number, document in enumerate(map(as_bioc_json, root.findall("document"))):
                with records.at(f"{name}, document {document['id'] or number}"):
                    records.add(*bioc_document(document, type_key or "type"), {"id": document["id"]})
        elif (text := root.findtext("TEXT")) is not None and (tags := root.find("TAGS")) is not None:
            with records.at(name):
                records.add(text, [span for tag in tags for span in _listed_spans(tag, type_key or "TYPE")])
        else:
            _read_inline(root, None, type_key, name, records)
    except (ElementTree.ParseError, RecursionError) as error:
        raise InputError(f"{name} is not XML that can be read: {error}.") from None


def _listed_spans(tag: "Element", type_key: str) -> list[TextSpan]:
    """i2b2 gives a start and an end, and MAE ranges such as 3~8,12~15. A link between tags has neither."""
    ranges = [(tag.get("start"), tag.get("end"))] if "start" in tag.attrib else []
    ranges += [part.partition("~")[::2] for part in tag.get("spans", "").split(",") if part]
    quote, kind = None if ranges[1:] else tag.get("text"), tag.get(type_key) or tag.tag
    return [quoted_span(start, end, kind, quote) for start, end in ranges if start != "-1"]


def _read_inline(
    root: "Element", record: str | None, type_key: str | None, name: str, records: Records
) -> None:
    elements = _outermost(root, record) if record else list(root)
    inner = [each for element in elements for child in element for each in child.iter()]
    if not record and any(not each.text and _OFFSET_ATTRIBUTES & set(each.attrib) for each in root.iter()):
        raise InputError(f"{name} lists spans by their offsets, but is neither BioC nor i2b2's XML.")
    hold_records = [any(map(len, element)) and not _has_own_text(element) for element in elements]
    if not inner or (not record and 2 * sum(hold_records) >= len(elements)):
        counts = Counter(_name_of(each) for each in root.iter() if len(each) and _has_own_text(each))
        counts = counts or Counter(_name_of(each) for each in root.iter() if len(each) and each is not root)
        if not counts:
            raise InputError(f"{name} marks no spans: expected an element around each span, within a text.")
        likeliest = counts.most_common(1)[0][0]
        raise InputError(
            f"{name} has no <{record}> with spans."
            if record
            else f"Cannot tell which element of {name} is a text.",
            hint=Hint(f"Name it, as in record={likeliest!r}.", f"Name it, as in --record {likeliest}."),
        )
    has_one_element = len({each.tag for each in inner}) == 1

    def type_of(element: "Element") -> str:
        own = _name_of(element)
        if not element.keys():
            return own
        keys = (
            [type_key] if type_key else _TYPE_ATTRIBUTES if has_one_element or own.lower() in _GENERIC else ()
        )
        given = {key.lower(): value.strip() for key, value in element.items()}
        return next(filter(None, (given.get(key.lower()) for key in keys)), own)

    are_fields = all(map(_has_only_fields, elements))
    # parserator gives each word an element of its own, where AnyStyle's sequences have whole fields.
    n_phrases = sum(len((field.text or "").split()) > 1 for field in inner)
    by_word = n_phrases <= 0.2 * len(inner) and all(element.tag != "sequence" for element in elements)
    for element in elements:
        found = _joined_fields(element, by_word, type_of) if are_fields else _running_text(element, type_of)
        records.add(*found, {key.rpartition("}")[2]: value for key, value in element.items()}, tool="inline")


def _outermost(element: "Element", name: str) -> list["Element"]:
    if _name_of(element) == name:
        return [element]
    return [found for child in element for found in _outermost(child, name)]


def _has_own_text(element: "Element") -> bool:
    return any(text and text.strip() for text in (element.text, *(child.tail for child in element)))


def _has_only_fields(record: "Element") -> bool:
    """Whether nothing but layout lies between its elements, and none of them holds another."""
    between = [record.text or "", *(field.tail or "" for field in record)]
    are_apart = record.tag == "sequence" or all(between[1:-1])
    return are_apart and not "".join(between).strip() and not any(map(len, record))


def _joined_fields(record: "Element", by_word: bool, type_of: TypeOf) -> tuple[str, list[TextSpan]]:
    pieces: list[str] = []
    spans: list[TextSpan] = []
    for field in record:
        if piece := " ".join((field.text or "").split()):
            start = spans[-1].end + 1 if spans else 0
            end, kind = start + len(piece), type_of(field)
            if by_word and spans and spans[-1].type == kind:
                start = spans.pop().start
            pieces.append(piece)
            spans.append(TextSpan(start, end, kind))
    return " ".join(pieces), spans


def _running_text(record: "Element", type_of: TypeOf) -> tuple[str, list[TextSpan]]:
    spans = []

    def walk(element: "Element", place: int) -> int:
        place += len(element.text or "")
        for child in element:
            end = walk(child, place)
            if end > place:
                spans.append(TextSpan(place, end, type_of(child)))
            place = end + len(child.tail or "")
        return place

    walk(record, 0)
    return "".join(record.itertext()), sorted(spans, key=lambda span: span[:2])


def _name_of(element: "Element") -> str:
    return element.tag.rpartition("}")[2]  # without its namespace
