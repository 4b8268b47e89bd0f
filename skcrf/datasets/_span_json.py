"""Records that hold a text and its spans side by side: doccano, Prodigy, spaCy and Label Studio's short export."""

import re
from collections.abc import Iterator
from typing import Any

from .._utils import Hint, InputError, describe
from . import _label_studio as studio
from ._bioc import bioc_document
from ._json_keys import (
    ANNOTATION_KEYS,
    NAME_THE_KEYS,
    PART_KEYS,
    SPAN_KEYS,
    Keys,
    Record,
    is_region,
    keys_with_spans,
    listed,
    name_in,
    objects_at,
    other_keys,
    spans_in,
    text_at,
    value_at,
)
from ._json_records import JSON_START, is_span_table, json_parts, json_records, table_records
from ._offsets import UTF16, in_characters
from ._reading import Lines, ReadOptions, errors_at
from ._span_records import Records
from ._span_writers import UTF16_MARK

KEY_ROLES = ("records", "text", "spans", *PART_KEYS)

_REJECTED = ("reject", "ignore")


def read_json(lines: Lines, options: ReadOptions, records: Records) -> None:
    keys, items = _keys_of(options), []
    if is_table := _is_table(lines, options):
        items = list(table_records(lines))
    elif options.on_error == "skip":
        for number, part in json_parts(lines):
            with records.at(f"{lines.name}, line {number}"):
                items += list(json_records([(number, part)], lines.name, keys))
    else:
        items = list(json_records([(lines.first, lines.read())], lines.name, keys))
    if items and not any(_is_annotated(item, keys) for _, item in items):
        found = listed(*(item for _, item in items[:20]))
        cause = f"{lines.name} has no spans under the keys that were expected. It has {found}."
        raise InputError(cause, hint=NAME_THE_KEYS)
    proven = next(
        filter(None, (studio.proven_text_key(item) for _, item in items if studio.is_task(item))), None
    )
    # In a column of spans an empty cell means none, but anything else in place of a list is a fault.
    rows = (item for _, item in items if is_table or "annotation_id" in item)
    columns = sorted({key for row in rows for key in keys_with_spans(row)})
    for place, item in items:
        with records.at(place):
            if studio.is_task(item) and "spans" not in keys:
                studio.read_task(item, records, keys.get("text"), proven)
            elif "passages" in item and "spans" not in keys:
                records.add(*bioc_document(item, keys.get("type", "type")), {"id": item.get("id")})
            elif item.get("answer") in _REJECTED:
                records.remarks["records that were rejected or ignored, and are left out"] += 1
            elif item.get("annotation_id", 0) in (None, "") or item.get("was_cancelled") in (True, "True"):
                records.remarks[studio.UNFINISHED] += 1
            else:
                _read_flat(item, records, keys, columns)


def json_texts(lines: Lines, options: ReadOptions) -> Iterator[tuple[str, Record]]:
    """Each record's text, and the record without its annotations. JSON lines are read as they come."""
    keys, proven, is_table = _keys_of(options), None, _is_table(lines, options)
    for place, item in (
        table_records(lines) if is_table else json_records(json_parts(lines), lines.name, keys)
    ):
        with errors_at(place):
            key = keys.get("text")
            if studio.is_task(item) and "spans" not in keys:
                proven = studio.proven_text_key(item) or proven
                key, item = key or studio.text_key_of(item, proven), studio.data_of(item)
            elif "passages" in item and not key:
                item = {"id": item.get("id"), "text": bioc_document(item, keys.get("type", "type"))[0]}
            text = text_at(item, key or _usual_text_key(item))
        yield text, other_keys(item, keys.get("spans"), *keys_with_spans(item))


def first_record(lines: Lines) -> Record:
    """The first JSON object, or {} if there is none that can be read. The lines stay unread."""
    if not JSON_START.match(first := lines.first_text()):
        return {}
    content = first if lines.live else next(part for _, part in json_parts(lines.preview()) if part.strip())
    content = re.sub(r"\A\s*\[\s*(?=[\[{])", "", content)  # of an array, the first item is enough
    try:
        return next(json_records([(1, content)], lines.name, {}), ("", {}))[1]
    except InputError:
        return {}


def has_offsets(item: Record, tokens_key: str) -> bool:
    """Whether the record is a text, perhaps with spans, rather than lists of tokens and tags."""
    lists = {key: value for key, value in item.items() if isinstance(value, list)}
    flat = [key for key, value in lists.items() if not (value and isinstance(value[0], (list, dict)))]
    if tokens_key in flat:
        return False
    is_plain = not flat and (tokens_key not in item or _usual_text_key(item) is not None)
    # An empty list may be one of tags, if nothing could be the text.
    may_have_text = any(value is None or isinstance(value, str) for value in item.values())
    has_spans = any(may_have_text or item[key] for key in keys_with_spans(item))
    return is_plain or has_spans or studio.is_task(item) or "passages" in item


def _keys_of(options: ReadOptions) -> Keys:
    return (options.keys or {}) | ({"text": options.text_key} if options.text_key else {})


def _is_table(lines: Lines, options: ReadOptions) -> bool:
    return is_span_table(lines) or bool(options.keys and lines.first_text().lstrip()[:1] not in "[{")


def _usual_text_key(item: Record) -> str | None:
    """Some versions of doccano write "data"."""
    return "text" if "text" in item else "data" if "data" in item else None


def _is_annotated(item: Record, keys: Keys) -> bool:
    if "spans" in keys:
        return value_at(item, keys["spans"]) not in (None, "")
    has_usual_key = any(item.get(key, "") != "" for key in (*SPAN_KEYS, *ANNOTATION_KEYS))
    return has_usual_key or bool(keys_with_spans(item)) or _is_one_span(item, keys)


def _is_one_span(item: Record, keys: Keys) -> bool:
    return "start" in keys and "spans" not in keys and value_at(item, keys["start"]) is not None


def _read_flat(item: Record, records: Records, keys: Keys, columns: list[str]) -> None:
    found, text_key = keys_with_spans(item), keys.get("text") or _usual_text_key(item)
    key, given = _span_list(item, keys, found, columns)
    accepted = [each for each in given if not (isinstance(each, dict) and each.get("answer") in _REJECTED)]
    if len(accepted) < len(given):
        records.remarks["spans that were rejected or ignored, and are left out"] += len(given) - len(accepted)
    spans, text = spans_in(accepted, keys), text_at(item, text_key)
    fields = other_keys(item, text_key, key, *found)
    if item.get("offsets") == UTF16_MARK["offsets"] and records.options.utf16 is None:
        spans = [s._replace(text=text[s.start : s.end]) for s in in_characters(text, spans, UTF16) or spans]
    if "annotation_id" in item:
        studio.check_is_text(text, spans)
        if not (text or spans):
            raise InputError("the row has no text.")
        task, annotator = name_in(item.get("id")), name_in(item.get("annotator"))
        records.add(text, spans, fields, task=task, annotator=annotator, rank=studio.rank_of(item))
    elif "_input_hash" in item or _is_one_span(item, keys):
        remark = "answers of a yes-or-no recipe, whose other words are taken to be in no span"
        records.remarks[remark] += item.get("_view_id") in ("ner", "spans")
        annotator = name_in(item.get("_annotator_id") or item.get("_session_id"))
        records.add(text, spans, fields, task=str(item.get("_input_hash")), annotator=annotator)
    elif "id" not in item or not _is_doccano_list(key, given):
        records.add(text, spans, fields)
    elif given and all(isinstance(each, dict) and "user" in each for each in given):
        for user in dict.fromkeys(name_in(each["user"]) for each in accepted):
            own = spans_in([each for each in accepted if name_in(each["user"]) == user], keys)
            records.add(text, own, fields, tool="doccano", task=str(item["id"]), annotator=user)
    else:  # doccano's archive has a file for each user, with every text
        task, user = (str(item["id"]), records.file.stem) if records.file else (None, None)
        records.add(text, spans, fields, tool="doccano", task=task, annotator=user)


def _is_doccano_list(key: str | None, given: list[Any]) -> bool:
    if given and isinstance(given[0], dict):
        return "start_offset" in given[0]
    return key in ("label", "labels") or (not given and key in ("entities", "annotations"))


def _span_list(
    item: Record, keys: Keys, found: list[str], columns: list[str]
) -> tuple[str | None, list[Any]]:
    """The key of the annotator's spans, and those. Another list may hold pre-labels, so none are pooled."""
    if "spans" in keys:
        given = value_at(item, keys["spans"]) or []
        if not isinstance(given, list):
            raise InputError(f"expected a list of spans, not {describe(given)}.")
        return keys["spans"], given
    if _is_one_span(item, keys):
        return None, [{key: value for key, value in item.items() if key != "text"}]
    if isinstance(item.get("spans"), dict):  # spaCy's span groups, beside its entities
        groups = [objects_at(item, "ents"), *(objects_at(item["spans"], name) for name in item["spans"])]
        labelled = [span for group in groups for span in group if span.get("label") != ""]
        return "spans", list(
            {str([s.get(k) for k in ("start", "end", "label")]): s for s in labelled}.values()
        )
    # Beside spans, a key such as "label" may hold the classes of the whole text.
    for key in columns or (() if found or "answer" in item else SPAN_KEYS):
        if item.get(key) and key not in found:
            raise InputError(
                f"expected a list of spans under {key!r}, not {describe(item[key])}.", hint=NAME_THE_KEYS
            )
    # A project of Label Studio may have several sets of labels. An imported one with such a name gets a prefix.
    found = [key for key in found if not key.startswith("_data_")]
    if sets := [key for key in found if item[key] and is_region(item[key][0])]:
        return sets[0], [region for key in sets for region in item[key]]
    if len(found) > 1:
        # Prodigy's own key is "spans". doccano's is "entities", which only a project without relations renames.
        is_doccano = "Comments" in item or "relations" in item
        tools = ("spans",) if "answer" in item else ("entities", "label") if is_doccano else ()
        found = [key for key in tools if key in found][:1] or [key for key in found if item[key]] or found
        if len({frozenset(span[:3] for span in spans_in(item[key], keys)) for key in found}) > 1:
            hint = Hint(
                f"Name one, as in keys={{'spans': {found[0]!r}}}.",
                f"Name one, as in --keys spans={found[0]}.",
            )
            raise InputError(f"there are different lists of spans, under {found}.", hint=hint)
    return (found[0], item[found[0]]) if found else (None, [])
