"""Records of a text and its spans, as JSON or as CSV: doccano, Prodigy, spaCy, Label Studio and others."""

import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from .._features.text.spans import TextSpan
from .._utils import Hint, InputError, describe
from ._bioc import bioc_document
from ._offsets import UTF16, in_characters, quoted_span, whole_number
from ._reading import Lines, ReadOptions, errors_at
from ._recognising import likeliest_delimiter
from ._span_records import Records, text_of
from ._span_writers import UTF16_MARK

Record = dict[str, Any]
Keys = dict[str, str]

# The usual keys of a span's parts. "last" is an inclusive end.
_PART_KEYS = {
    "start": ("start", "start_offset"),
    "end": ("end", "end_offset"),
    "last": (),
    "type": ("labels", "label", "type"),
    "quote": ("text",),
}
KEY_ROLES = ("records", "text", "spans", *_PART_KEYS)

_TEXT_KEYS = ("text", "data")  # some versions of doccano write "data"
_SPAN_KEYS = ("spans", "entities", "ents", "label", "labels", "annotations")
_ANNOTATION_KEYS = ("answer", "predictions", "completions", "passages", "annotation_id")
_BOOKKEEPING = {*_ANNOTATION_KEYS, *UTF16_MARK, "annotator", "lead_time", "relations"}
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_JSON_START = re.compile(r'\{\s*("|$)|\[\s*([\[{"]|$)')
_ANNOTATION_ID = re.compile(r'(^|[,;\t]) *"?annotation_id"? *[,;\t]')
_ADDRESS = re.compile(r"(/data/(upload|local-files)/|[a-z3-]+://)\S+")
_NAME_THE_TEXT = Hint("Name it with text_key.", "Name it with --text-key.")
_NAME_THE_KEYS = Hint(
    "Name them with keys={'text': ..., 'spans': ..., 'start': ..., 'end': ..., 'type': ...}, with 'last' for an "
    "inclusive end, and 'records' for a list that holds the records.",
    "Name them with --keys text=KEY,spans=KEY,start=KEY,end=KEY,type=KEY, with last= for an inclusive end, and "
    "records= for a list that holds the records.",
)


def read_json(lines: Lines, options: ReadOptions, records: Records) -> None:
    keys = (options.keys or {}) | ({"text": options.text_key} if options.text_key else {})
    items = []
    if _is_table(lines, options):
        items = list(_rows(lines))
    elif options.on_error == "skip" and _has_object_on_first_line(lines):
        for number, line in lines:
            with records.at(f"{lines.name}, line {number}"):
                items += list(_items(line, lines.name, keys, number))
    else:
        items = list(_items(text_of(lines), lines.name, keys))
    if items and not any(_is_annotated(item, keys) for _, item in items):
        first = max((item for _, item in items[:20]), key=lambda item: len(_paths(item)))
        cause = f"{lines.name} has no spans under the keys that were expected. It has {_listed(first)}."
        raise InputError(cause, hint=_NAME_THE_KEYS)
    # An export has this key in every task. Without it, the file was made for import, as by write_spans.
    is_export = any("annotations" in item or "completions" in item for _, item in items)
    text_key = next(filter(None, (_proven_text_key(item) for _, item in items if _is_task(item))), None)
    for place, item in items:
        with records.at(place):
            if _is_task(item) and "spans" not in keys:
                _read_task(item, records, keys.get("text"), text_key, is_export)
            elif "passages" in item and "spans" not in keys:
                records.add(*bioc_document(item, keys.get("type", "type")), {"id": item.get("id")})
            else:
                _read_flat(item, records, keys)


def json_texts(lines: Lines, options: ReadOptions) -> Iterator[tuple[str, Record]]:
    """Each record's text, and the record without its annotations. JSON lines are read as they come."""
    keys, proven = options.keys or {}, None
    if _is_table(lines, options):
        items = _rows(lines)
    else:
        parts = iter(lines) if _has_object_on_first_line(lines) else [(1, lines.read())]
        items = (pair for number, part in parts for pair in _items(part, lines.name, keys, number))
    for place, item in items:
        with errors_at(place):
            key = options.text_key or keys.get("text")
            if _is_task(item) and "spans" not in keys:
                proven = _proven_text_key(item) or proven
                key, item = key or ("text" if "text" in item["data"] else proven), _data_of(item)
            elif "passages" in item and not key:
                item = {"id": item.get("id"), "text": bioc_document(item, keys.get("type", "type"))[0]}
            text = _text(item, key or _usual_text_key(item))
        yield text, _other_keys(item, keys.get("spans"))


def first_record(lines: Lines) -> Record:
    """The first JSON object, or {} if there is none that can be read. The lines stay unread."""
    filled = (line for _, line in lines.ahead() if line.strip())
    first = next(filled, "").lstrip()
    if not _JSON_START.match(first):
        return {}
    content = first if lines.live or _has_object_on_first_line(lines) else "".join([first, *filled])
    content = re.sub(r"\A\[\s*(?=[\[{])", "", content)  # of an array, the first item is enough
    try:
        return next(_items(content, lines.name, {}), ("", {}))[1]
    except InputError:
        return {}


def has_offsets(item: Record, tokens_key: str) -> bool:
    """Whether the record is a text, perhaps with spans, rather than lists of tokens and tags."""
    lists = {key: value for key, value in item.items() if isinstance(value, list)}
    flat = [key for key, value in lists.items() if not (value and isinstance(value[0], (list, dict)))]
    if tokens_key in flat:
        return False
    has_string = any(isinstance(value, str) for value in item.values())
    is_plain = not flat and (tokens_key not in item or _usual_text_key(item) is not None)
    return is_plain or _is_task(item) or "passages" in item or (has_string and bool(_keys_with_spans(item)))


def is_span_table(lines: Lines) -> bool:
    """Whether this is CSV as Label Studio exports it, with each text's spans as JSON in a cell."""
    if _JSON_START.match(lines.first_text().lstrip()):
        return False
    sample = () if lines.live else lines.sample()
    return bool(_studio_header(lines)) or any(re.search(r'""start"": ?\d', line) for _, line in sample)


def _studio_header(lines: Lines) -> tuple[int, str] | None:
    """Label Studio's header with its line, which may be below a title."""
    top = islice(lines.ahead(), 1 if lines.live else 10)
    return next((pair for pair in top if "lead_time" in pair[1] and _ANNOTATION_ID.search(pair[1])), None)


def _is_table(lines: Lines, options: ReadOptions) -> bool:
    return is_span_table(lines) or bool(options.keys and lines.first_text().lstrip()[:1] not in "[{")


def _rows(lines: Lines) -> Iterator[tuple[str, Record]]:
    first, top = _studio_header(lines) or next((pair for pair in lines.ahead() if pair[1].strip()), (1, ""))
    content, line = "".join(text for number, text in lines if number >= first), first
    delimiter = likeliest_delimiter([top.strip()])
    header: list[str] = []
    reader = csv.reader(io.StringIO(content, newline=""), delimiter=delimiter, strict=True)
    limit = csv.field_size_limit(max(len(content), csv.field_size_limit()))  # a cell may hold a whole book
    try:
        for cells in reader:
            place, line = f"{lines.name}, line {line}", first + reader.line_num
            if not header:
                header = [cell.strip() for cell in cells] if "".join(cells).strip() else []
            elif "".join(cells).strip() and cells != header:
                if "".join(cells[len(header) :]).strip() or len(cells) < len(list(filter(None, header))):
                    raise InputError(f"{place}: found {len(cells)} cells, but the header has {len(header)}.")
                with errors_at(place):
                    item = {key: _cell(cell) for key, cell in zip(header, cells, strict=False) if key}
                yield place, item
    except csv.Error as error:
        raise InputError(f"{lines.name}, line {line}: this is not CSV: {error}.") from None
    finally:
        csv.field_size_limit(limit)


def _cell(text: str) -> Any:
    if re.match(r"""\s*\[\s*(\{\s*["']|\[\s*\d+,|\]\s*$)""", text):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
        raise InputError(f"the list {describe(text)} is not whole JSON.")
    return text


def _has_object_on_first_line(lines: Lines) -> bool:
    first = lines.first_text().strip()
    return first.startswith("{") and not first.endswith((",", "[", "{"))


def _is_task(item: Record) -> bool:
    return isinstance(item.get("data"), dict) and "text" not in item


def _keys_with_spans(item: Record) -> list[str]:
    """In Label Studio's short export, spans stand under whatever name the project gave to its labels."""
    return [
        key
        for key, value in item.items()
        if isinstance(value, list)
        and (_are_regions(value) or (key in _SPAN_KEYS and (not value or isinstance(value[0], (list, dict)))))
    ]


def _are_regions(value: object) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and "start" in first and ("labels" in first or "taxonomy" in first)


def _usual_text_key(item: Record) -> str | None:
    return next((key for key in _TEXT_KEYS if key in item), None)


def _other_keys(item: Record, *taken: str | None) -> Record:
    others = {key: value for key, value in item.items() if not (key in taken or key in _BOOKKEEPING)}
    for key in _keys_with_spans(others) if list in map(type, others.values()) else ():
        del others[key]
    return others


def _is_annotated(item: Record, keys: Keys) -> bool:
    if "spans" in keys:
        return _at(item, keys["spans"]) is not None
    has_usual_key = any(key in item for key in (*_SPAN_KEYS, *_ANNOTATION_KEYS))
    return has_usual_key or bool(_keys_with_spans(item)) or _is_one_span(item, keys)


def _is_one_span(item: Record, keys: Keys) -> bool:
    return "start" in keys and "spans" not in keys and _at(item, keys["start"]) is not None


def _at(value: Any, path: str) -> Any:
    """What lies under a key, or at a path such as "points.0.start". None if nothing does."""
    if isinstance(value, dict) and path in value:
        return value[path]
    step, _, rest = path.partition(".")
    if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
        value = value[int(step)]
    else:
        value = value.get(step) if isinstance(value, dict) else None
    return _at(value, rest) if rest and value is not None else value


def _paths(value: Any, depth: int = 7) -> list[str]:
    """The paths to the values, through the first item of each list of objects."""
    if isinstance(value, list):
        value = dict(enumerate(value[: 1 if value and isinstance(value[0], (list, dict)) else 3]))
    if not (isinstance(value, dict) and depth):
        return []
    return [f"{k}.{path}" if path else str(k) for k in value for path in _paths(value[k], depth - 1) or [""]]


def _listed(value: Any) -> str:
    paths = _paths(value)
    return f"the keys {', '.join(paths[:30])}" + (" and more" if paths[30:] else "") if paths else "no keys"


def _items(content: str, name: str, keys: Keys, first_line: int = 1) -> Iterator[tuple[str, Record]]:
    for line, value in _values(content, name, first_line):
        match value:
            case dict() if "records" in keys:
                if (found := _at(value, keys["records"])) is None:
                    raise InputError(f"{name} has no key {keys['records']!r}. It has {_listed(value)}.")
                value = found
            case {"classes": _, "annotations": list(pairs)}:  # a whole set of spaCy's pairs
                value = [pair for pair in pairs if pair]
            case {"documents": [{"passages": _}, *_]}:  # BioC
                value = value["documents"]
        is_array = isinstance(value, list) and not (value and isinstance(value[0], str))
        for index, item in enumerate(value if is_array else [value]):
            place = f"{name}, record {index}" if is_array else f"{name}, line {line}"
            match item:
                case {"result": _, "task": {"data": dict()} as task}:  # from Label Studio's storage
                    yield place, task | {"annotations": [item]}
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


def _read_flat(item: Record, records: Records, keys: Keys) -> None:
    if item.get("answer") in ("reject", "ignore"):
        records.remarks["records that were rejected or ignored, and are left out"] += 1
        return
    if item.get("annotation_id", 0) in (None, "") or item.get("was_cancelled") in (True, "True"):
        records.remarks["tasks that have no finished annotation, and are left out"] += 1
        return
    text_key = keys.get("text") or _usual_text_key(item)
    key, given = _span_list(item, keys)
    accepted = [
        each for each in given if not (isinstance(each, dict) and each.get("answer") in ("reject", "ignore"))
    ]
    if len(accepted) < len(given):
        records.remarks["spans that were rejected or ignored, and are left out"] += len(given) - len(accepted)
    spans = _spans(accepted, keys)
    text, fields = _text(item, text_key), _other_keys(item, text_key, key)
    if item.get("offsets") == UTF16_MARK["offsets"] and records.options.utf16 is None:
        spans = [s._replace(text=text[s.start : s.end]) for s in in_characters(text, spans, UTF16) or spans]
    if "annotation_id" in item:
        _check_is_text(text, spans)
        if not (text or spans):
            raise InputError("the row has no text.")
        annotator = _name(item.get("annotator"))
        records.add(text, spans, fields, task=_name(item.get("id")), annotator=annotator, rank=_rank(item))
    elif "_input_hash" in item or _is_one_span(item, keys):
        annotator = _name(item.get("_annotator_id") or item.get("_session_id"))
        records.add(text, spans, fields, task=str(item.get("_input_hash")), annotator=annotator)
    elif "id" not in item or not _is_doccano_list(key, given):
        records.add(text, spans, fields)
    elif given and all(isinstance(each, dict) and "user" in each for each in given):
        for user in dict.fromkeys(_name(each["user"]) for each in accepted):
            own = _spans([each for each in accepted if _name(each["user"]) == user], keys)
            records.add(text, own, fields, tool="doccano", task=str(item["id"]), annotator=user)
    else:  # doccano's archive has a file for each user, with every text
        task, user = (str(item["id"]), records.file.stem) if records.file else (None, None)
        records.add(text, spans, fields, tool="doccano", task=task, annotator=user)


def _is_doccano_list(key: str | None, given: list[Any]) -> bool:
    if given and isinstance(given[0], dict):
        return "start_offset" in given[0]
    return key in ("label", "labels") or (not given and key in ("entities", "annotations"))


def _span_list(item: Record, keys: Keys) -> tuple[str | None, list[Any]]:
    """The key of the annotator's spans, and those. Another list may hold pre-labels, so none are pooled."""
    if "spans" in keys:
        given = _at(item, keys["spans"]) or []
        if not isinstance(given, list):
            raise InputError(f"expected a list of spans, not {describe(given)}.")
        return keys["spans"], given
    if _is_one_span(item, keys):
        return None, [{key: value for key, value in item.items() if key != "text"}]
    found = _keys_with_spans(item)
    if any(_are_regions(item[key]) for key in found):  # a project may have several sets of labels
        return found[0], [region for key in found if _are_regions(item[key]) for region in item[key]]
    if isinstance(item.get("spans"), dict):  # spaCy's span groups, beside its entities
        groups = [_objects(item, "ents"), *(_objects(item["spans"], name) for name in item["spans"])]
        labelled = [span for group in groups for span in group if span.get("label") != ""]
        return "spans", list(
            {str([s.get(k) for k in ("start", "end", "label")]): s for s in labelled}.values()
        )
    if not found and "answer" not in item:
        # Beside spans, a key such as "label" may hold the classes of the whole text.
        for key in filter(item.get, _SPAN_KEYS):
            raise InputError(
                f"expected a list of spans under {key!r}, not {describe(item[key])}.", hint=_NAME_THE_KEYS
            )
    if len(found) > 1:
        own = (
            "entities"
            if "relations" in item
            else "spans"
            if "answer" in item
            else "label"
            if "Comments" in item and "cats" not in item
            else None
        )
        found = [own] if own in found else [key for key in found if item[key]] or found
        if len({frozenset(span[:3] for span in _spans(item[key], keys)) for key in found}) > 1:
            hint = Hint(
                f"Name one, as in keys={{'spans': {found[0]!r}}}.",
                f"Name one, as in --keys spans={found[0]}.",
            )
            raise InputError(f"there are different lists of spans, under {found}.", hint=hint)
    return (found[0], item[found[0]]) if found else (None, [])


def _text(item: Record, key: str | None) -> str:
    text = item[key] if key in item else _at(item, key) if key else None
    if isinstance(text, str):
        return text
    if key in item and text is None:
        raise InputError("the text is null.")
    if text is None:
        raise InputError(f"cannot tell which of {_listed(item)} holds the text.", hint=_NAME_THE_TEXT)
    raise InputError(f"the text under {key!r} must be a string, not {describe(text)}.")


def _spans(given: list[Any], keys: Keys) -> list[TextSpan]:
    spans, refinements = [], []
    for each in given:
        match each:
            case [start, end, kind] if "start" not in keys:
                spans.append(quoted_span(start, end, kind, partial=True))
            case {"start": start, "end": end, "labels": [str(kind)]} if not keys:  # only to save time
                spans.append(quoted_span(start, end, kind, each.get("text")))
            case {"start": start, "end": end, "taxonomy": list(paths)}:
                leaves = [path[-1] if isinstance(path, list) and path else path for path in paths]
                refinements += [quoted_span(start, end, leaf, each.get("text")) for leaf in leaves]
            case _:
                spans += _spans_by_keys(each, keys)
    # A taxonomy gives the type of a region that has no label.
    labelled = {span[:2] for span in spans} if refinements else ()
    return spans + [span for span in refinements if span[:2] not in labelled]


def _spans_by_keys(given: Any, keys: Keys) -> list[TextSpan]:
    parts = dict.fromkeys(_PART_KEYS)
    for role, usual in _PART_KEYS.items():
        if role in keys:
            parts[role] = _at(given, keys[role])
        elif isinstance(given, dict):
            for key in usual:
                if key in given:
                    parts[role] = given[key]
                    break
    start, end, last, kinds, quote = parts.values()
    if isinstance(whole_number(last), int):
        end = whole_number(last) + 1
    is_unannotated = kinds is None and isinstance(given, dict) and given.get("type", "") is None
    if start is None or end is None or (kinds is None and not is_unannotated):
        cause = f"expected a span with a start, an end and a label, but it has {_listed(given)}."
        raise InputError(cause, hint=_NAME_THE_KEYS)
    # Old versions of doccano give only the number of a label.
    kinds = kinds if isinstance(kinds, list) else [str(kinds) if type(kinds) is int else kinds]
    return [quoted_span(start, end, kind, quote, partial=is_unannotated) for kind in kinds]


def _read_task(
    task: Record, records: Records, text_key: str | None, proven_key: str | None, is_export: bool
) -> None:
    lists = ["annotations", "completions"] if is_export else ["predictions"]
    finished = [
        each
        for key in lists
        for each in _objects(task, key)
        if not (each.get("was_cancelled") or each.get("skipped"))
    ]
    if not finished:
        records.remarks["tasks that have no finished annotation, and are left out"] += 1
    identity = _name(task.get("id")) or object()
    for annotation in finished if is_export else finished[-1:]:
        results = _objects(annotation, "result")
        if any(result.get("type") in ("hypertextlabels", "paragraphlabels") for result in results):
            raise InputError(
                "the spans lie in HTML or in paragraphs, so their offsets are not those of a plain text."
            )
        regions = [
            each for each in results if each.get("type") == "labels" or _are_regions([each.get("value")])
        ]
        targets = sorted({str(region.get("to_name")) for region in regions})
        if len(targets) > 1:
            if text_key not in targets:
                raise InputError(
                    f"the spans lie in several texts, {targets}, but one is read.", hint=_NAME_THE_TEXT
                )
            regions = [region for region in regions if region.get("to_name") == text_key]
        # A target is a tag of the project, which often has the name of the text's key.
        key = text_key or next((key for key in (*targets, "text", proven_key) if key in task["data"]), None)
        key = key or _proven_text_key(task)
        text, spans = _text(task["data"], key), _spans([region.get("value") for region in regions], {})
        _check_is_text(text, spans)
        records.add(
            text,
            spans,
            _other_keys(_data_of(task), key),
            tool="" if is_export else "model" if "score" in annotation else "import",
            task=identity,
            annotator=_name(annotation.get("completed_by")),
            rank=_rank(annotation),
        )


def _data_of(task: Record) -> Record:
    return ({"id": task["id"]} if "id" in task else {}) | task["data"]


def _rank(annotation: Record) -> tuple[bool, str]:
    time = annotation.get("updated_at") or annotation.get("created_at") or ""
    return annotation.get("ground_truth") in (True, "True"), str(time)


def _name(value: object) -> str | None:
    value = value.get("email") or value.get("id") if isinstance(value, dict) else value
    return None if value in (None, "") else str(whole_number(value)).strip()


def _check_is_text(text: str, spans: list[TextSpan]) -> None:
    if _ADDRESS.fullmatch(text) and (text[0] == "/" or any(s.text != text[s.start : s.end] for s in spans)):
        raise InputError(
            f"the task has the path or URL of an uploaded file in place of its text: {text[:80]!r}.",
            hint="Label Studio does not export such texts. Put each file's content in place of its address.",
        )


def _objects(item: Record, key: str) -> list[Record]:
    found = item.get(key) or []
    if not (isinstance(found, list) and all(isinstance(each, dict) for each in found)):
        raise InputError(f"{key!r} must be a list of objects, not {describe(found)}.")
    return found


def _proven_text_key(task: Record) -> str | None:
    """The key of the task's only string, or of the only one that has the first span's quote in its place."""
    found = {key: value for key, value in task["data"].items() if isinstance(value, str)}
    match _at(task, "annotations.0.result.0.value"):
        case {"start": int(start), "end": int(end), "text": str(quote)} if len(found) > 1:
            found = {key: value for key, value in found.items() if value[start:end] == quote}
    return next(iter(found)) if len(found) == 1 else None
