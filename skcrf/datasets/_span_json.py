"""The JSON of doccano, Prodigy, spaCy's examples and Label Studio, as lines or as an array."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from .._features.text.spans import TextSpan
from .._utils import Hint, InputError, describe
from ._reading import Lines, ReadOptions, errors_at
from ._span_records import Records, quoted_span, text_of
from ._writing import check_text

Record = dict[str, Any]
Annotations = Iterable[tuple[str, list[TextSpan]]]

_TEXT_KEYS = ("text", "data")  # some versions of doccano write "data"
_SPAN_KEYS = ("spans", "entities", "ents", "label", "labels", "annotations")
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_JSON_START = re.compile(r'\{\s*("|$)|\[\s*([\[{"]|$)')
_NAME_THE_TEXT = Hint("Name it with text_key.", "Name it with --text-key.")


def read_json(lines: Lines, options: ReadOptions, records: Records) -> None:
    items = list(_items(text_of(lines), lines.name))
    # An export has this key in every task. Without it, the file was made for import, as by write_spans.
    takes_predictions = not any("annotations" in item or "completions" in item for _, item in items)
    if items and not any(_is_annotated(item) for _, item in items):
        raise InputError(
            f"{lines.name} has no spans: expected one of the keys {', '.join(map(repr, _SPAN_KEYS))}, but the first "
            f"record has {list(items[0][1])}."
        )
    for place, item in items:
        with errors_at(place):
            if _is_task(item):
                _read_task(item, records, options.text_key, takes_predictions)
            else:
                _read_flat(item, records, options.text_key)


def json_texts(lines: Lines, text_key: str | None) -> Iterator[tuple[str, Record]]:
    """Each record's text, and the record without its annotations. JSON lines are read as they come."""
    parts = iter(lines) if _has_object_on_first_line(lines) else [(1, lines.read())]
    for number, part in parts:
        for place, item in _items(part, lines.name, number):
            key = _flat_text_key(item, text_key)
            if _is_task(item):
                key = text_key or _text_key_of(item["data"], [])
                item = {**({"id": item["id"]} if "id" in item else {}), **item["data"]}
            with errors_at(place):
                text = _text(item, key)
            marks = {"answer", "predictions", "completions", *_keys_with_spans(item)}
            yield text, {name: value for name, value in item.items() if name not in marks}


def first_record(lines: Lines) -> Record:
    """The first JSON object, or {} if there is none that can be read. The lines stay unread."""
    filled = (line for _, line in lines.ahead() if line.strip())
    first = next(filled, "").lstrip()
    if not _JSON_START.match(first):
        return {}
    content = first if lines.live or _has_object_on_first_line(lines) else "".join([first, *filled])
    content = re.sub(r"\A\[\s*(?=[\[{])", "", content)  # of an array, the first item is enough
    try:
        return next(_items(content, lines.name), ("", {}))[1]
    except InputError:
        return {}


def has_offsets(item: Record, tokens_key: str) -> bool:
    """Whether the record is a text, perhaps with spans, rather than lists of tokens and tags."""
    lists = {key: value for key, value in item.items() if isinstance(value, list)}
    flat = [key for key, value in lists.items() if not (value and isinstance(value[0], (list, dict)))]
    if tokens_key in flat or not any(isinstance(value, str) for value in item.values()):
        return _is_task(item) and tokens_key not in flat
    has_text = any(isinstance(item.get(key), str) for key in _TEXT_KEYS)
    return _is_task(item) or bool(_keys_with_spans(item)) or (has_text and not flat)


def _has_object_on_first_line(lines: Lines) -> bool:
    first = lines.first_text().strip()
    return first.startswith("{") and not first.endswith((",", "[", "{"))


def _is_task(item: Record) -> bool:
    return isinstance(item.get("data"), dict) and "text" not in item


def _keys_with_spans(item: Record) -> list[str]:
    lists = {key: item[key] for key in _SPAN_KEYS if isinstance(item.get(key), list)}
    structured = [key for key, value in lists.items() if not value or isinstance(value[0], (list, dict))]
    return structured + _label_studio_keys(item)


def _flat_text_key(item: Record, text_key: str | None) -> str | None:
    return text_key or next((key for key in _TEXT_KEYS if key in item), None)


def _is_annotated(item: Record) -> bool:
    return any(key in item for key in (*_SPAN_KEYS, "predictions", "completions", "answer")) or bool(
        _label_studio_keys(item)
    )


def _items(content: str, name: str, first_line: int = 1) -> Iterator[tuple[str, Record]]:
    for line, value in _values(content, name, first_line):
        if isinstance(value, dict) and "classes" in value and isinstance(value.get("annotations"), list):
            value = [pair for pair in value["annotations"] if pair]  # a whole set of spaCy's pairs
        is_array = isinstance(value, list) and not (value and isinstance(value[0], str))
        for index, item in enumerate(value if is_array else [value]):
            place = f"{name}, record {index}" if is_array else f"{name}, line {line}"
            match item:
                case dict():
                    yield place, item
                case [str(text), dict(annotations)]:
                    yield place, {**annotations, "text": text}
                case _:
                    raise InputError(
                        f"{place}: expected an object with a text and spans, not {describe(item)}."
                    )


def _values(content: str, name: str, first_line: int) -> Iterator[tuple[int, Any]]:
    """Each JSON value, with the line on which it starts."""
    decoder, line, counted, end = json.JSONDecoder(), first_line, 0, 0
    while start := _NOT_SPACE.search(content, end):
        line += content.count("\n", counted, start.start())
        counted = start.start()
        try:
            value, end = decoder.raw_decode(content, counted)
        except json.JSONDecodeError as error:
            line = first_line + min(error.lineno - 1, content.rstrip().count("\n"))
            raise InputError(f"{name}, line {line}: this is not JSON. {error.msg}.") from None
        except (RecursionError, ValueError) as error:
            raise InputError(f"{name}, line {line}: this is not JSON: {error}.") from None
        yield line, value


def _read_flat(item: Record, records: Records, text_key: str | None) -> None:
    if item.get("answer") in ("reject", "ignore"):
        records.remarks["records that were rejected or ignored, and are left out"] += 1
        return
    text = _text(item, _flat_text_key(item, text_key))
    # Beside spans, a key such as "label" may hold the classes of the whole text.
    lists = [item[key] for key in dict.fromkeys([*_SPAN_KEYS, *_label_studio_keys(item)]) if item.get(key)]
    structured = [each for each in lists if isinstance(each, list) and isinstance(each[0], (list, dict))]
    has_own_key = any(isinstance(item.get(key), list) and not item[key] for key in _SPAN_KEYS)
    if lists and not structured and not has_own_key and "answer" not in item:
        raise InputError(f"expected a list of spans, not {describe(lists[0])}.")
    spans = []
    for given in (given for each in structured for given in each):
        if isinstance(given, dict) and given.get("answer") in ("reject", "ignore"):
            records.remarks["spans that were rejected or ignored, and are left out"] += 1
        else:
            spans += _spans(given)
    records.add(text, spans)


def _label_studio_keys(item: Record) -> list[str]:
    """In Label Studio's short export, spans stand under whatever name the project gave to its labels."""
    return [
        key
        for key, value in item.items()
        if isinstance(value, list)
        and value
        and isinstance(value[0], dict)
        and {"start", "labels"} <= set(value[0])
    ]


def _text(item: Record, key: str | None) -> str:
    if key is None or key not in item:
        raise InputError(f"cannot tell which of the keys {list(item)} holds the text.", hint=_NAME_THE_TEXT)
    if not isinstance(item[key], str):
        raise InputError(f"the text under {key!r} must be a string, not {describe(item[key])}.")
    return item[key]


def _spans(given: object) -> list[TextSpan]:
    quote = given.get("text") if isinstance(given, dict) else None
    match given:
        case [start, end, kind]:
            return [quoted_span(start, end, kind)]
        case {"start": start, "end": end, "labels": list(kinds)}:
            return [quoted_span(start, end, kind, quote) for kind in kinds]
        case (
            {"start": start, "end": end, "label": kind}
            | {"start": start, "end": end, "type": kind}
            | {"start_offset": start, "end_offset": end, "label": kind}
        ):
            # Old versions of doccano give only the number of a label.
            return [quoted_span(start, end, str(kind) if type(kind) is int else kind, quote)]
    raise InputError(f"expected a span with a start, an end and a label, not {describe(given)}.")


def _read_task(task: Record, records: Records, text_key: str | None, takes_predictions: bool) -> None:
    keys = ["predictions"] if takes_predictions else ["annotations", "completions"]
    finished = [
        each
        for key in keys
        for each in _objects(task, key)
        if not (each.get("was_cancelled") or each.get("skipped"))
    ]
    if not finished:
        records.remarks["tasks that have no finished annotation, and are left out"] += 1
        return
    if len(finished) > 1:
        records.remarks[
            "tasks with several annotations, of which the ground truth or the latest was read"
        ] += 1
    chosen = max(
        reversed(finished),
        key=lambda each: (
            bool(each.get("ground_truth")),
            str(each.get("updated_at") or each.get("created_at")),
        ),
    )
    results = _objects(chosen, "result")
    if any(result.get("type") in ("hypertextlabels", "paragraphlabels") for result in results):
        raise InputError(
            "the spans lie in HTML or in paragraphs, so their offsets are not those of a plain text."
        )
    regions = [result for result in results if result.get("type") == "labels"]
    targets = sorted({str(region.get("to_name")) for region in regions})
    if len(targets) > 1:
        if text_key not in targets:
            raise InputError(
                f"the spans lie in several texts, {targets}, but one is read.", hint=_NAME_THE_TEXT
            )
        regions = [region for region in regions if region.get("to_name") == text_key]
    text = _text(task["data"], text_key or _text_key_of(task["data"], targets))
    records.add(text, [span for region in regions for span in _spans(region.get("value"))])


def _objects(item: Record, key: str) -> list[Record]:
    found = item.get(key) or []
    if not (isinstance(found, list) and all(isinstance(each, dict) for each in found)):
        raise InputError(f"{key!r} must be a list of objects, not {describe(found)}.")
    return found


def _text_key_of(data: Record, targets: list[str]) -> str | None:
    """The key of a task's text. A target is a tag of the project, which often has the name of that key."""
    strings = [key for key, value in data.items() if isinstance(value, str)]
    return next((key for key in (*targets, "text") if key in data), strings[0] if len(strings) == 1 else None)


def doccano_lines(annotated: Annotations, from_name: str, to_name: str) -> list[str]:
    items = [{"text": text, "label": [span[:3] for span in spans]} for text, spans in annotated]
    return [line + "\n" for line in _as_json(items)]


def label_studio_tasks(annotated: Annotations, from_name: str, to_name: str) -> list[str]:
    items = [_task(number, *record, from_name, to_name) for number, record in enumerate(annotated)]
    return ["[\n", ",\n".join(_as_json(items)), "\n]\n"]


def _task(record: int, text: str, spans: list[TextSpan], from_name: str, to_name: str) -> dict[str, Any]:
    results = []
    for number, (start, end, kind, probability, _) in enumerate(spans):
        value = {"start": start, "end": end, "text": text[start:end], "labels": [kind]}
        result: dict[str, Any] = {"id": f"span-{record}-{number}", "from_name": from_name, "to_name": to_name}
        result |= {"type": "labels", "value": value}
        results.append(result if probability is None else result | {"score": float(probability)})
    prediction: dict[str, Any] = {"model_version": "skcrf", "result": results}
    if scores := [result["score"] for result in results if "score" in result]:
        prediction["score"] = min(scores)
    return {"data": {"text": text}, "predictions": [prediction]}


def _as_json(items: Iterable[dict[str, Any]]) -> Iterator[str]:
    for record, item in enumerate(items):
        line = json_line(item)
        with errors_at(f"Cannot write record {record}"):
            check_text(line, "utf-8")
        yield line


def json_line(item: dict[str, Any]) -> str:
    line = json.dumps(item, ensure_ascii=False)
    # Some readers end a line at these too.
    return line.replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
