"""Finding a record's text, its spans and their parts, by the usual keys or by those that the user names."""

from typing import Any

from .._features.text.spans import TextSpan
from .._utils import Hint, InputError, describe
from ._offsets import quoted_span, whole_number

Record = dict[str, Any]
Keys = dict[str, str]

# The usual keys of a span's parts. "last" is an inclusive end.
PART_KEYS = {
    "start": ("start", "start_offset"),
    "end": ("end", "end_offset"),
    "last": (),
    "type": ("labels", "label", "type"),
    "quote": ("text",),
}
SPAN_KEYS = ("spans", "entities", "ents", "label", "labels", "annotations")
ANNOTATION_KEYS = ("answer", "predictions", "completions", "passages")

NAME_THE_TEXT = Hint("Name it with text_key.", "Name it with --text-key.")
NAME_THE_KEYS = Hint(
    "Name them with keys={'text': ..., 'spans': ..., 'start': ..., 'end': ..., 'type': ...}, with 'last' for an "
    "inclusive end, and 'records' for a list that holds the records.",
    "Name them with --keys text=KEY,spans=KEY,start=KEY,end=KEY,type=KEY, with last= for an inclusive end, and "
    "records= for a list that holds the records.",
)

_REGION_KEYS = {"start", "end", "text", "labels"}
_BOOKKEEPING = {*ANNOTATION_KEYS, "offsets", "annotation_id", "annotator", "lead_time", "relations"}


def value_at(value: Any, path: str) -> Any:
    """What lies under a key, or at a path such as "points.0.start". None if nothing does."""
    if isinstance(value, dict) and path in value:
        return value[path]
    step, _, rest = path.partition(".")
    if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
        value = value[int(step)]
    else:
        value = value.get(step) if isinstance(value, dict) else None
    return value_at(value, rest) if rest and value is not None else value


def _paths(value: Any, depth: int = 7) -> list[str]:
    """The paths to the values, through the first item of each list of objects."""
    if isinstance(value, list):
        value = dict(enumerate(value[: 1 if value and isinstance(value[0], (list, dict)) else 3]))
    if not (isinstance(value, dict) and depth):
        return []
    return [f"{k}.{path}" if path else str(k) for k in value for path in _paths(value[k], depth - 1) or [""]]


def listed(*values: Any) -> str:
    """The keys of the value that has the most, for a message."""
    paths = max(map(_paths, values), key=len)
    return f"the keys {', '.join(paths[:30])}" + (" and more" if paths[30:] else "") if paths else "no keys"


def text_at(item: Record, key: str | None) -> str:
    text = value_at(item, key) if key else None
    if isinstance(text, str):
        return text
    if text is not None:
        raise InputError(f"the text under {key!r} must be a string, not {describe(text)}.")
    if key in item:
        raise InputError("the text is null.")
    raise InputError(f"cannot tell which of {listed(item)} holds the text.", hint=NAME_THE_TEXT)


def objects_at(item: Record, key: str) -> list[Record]:
    found = item.get(key) or []
    if not (isinstance(found, list) and {dict}.issuperset(map(type, found))):
        raise InputError(f"{key!r} must be a list of objects, not {describe(found)}.")
    return found


def name_in(value: object) -> str | None:
    """The name or the number of an annotator or a task."""
    value = value.get("email") or value.get("id") if isinstance(value, dict) else value
    return None if value in (None, "") else str(whole_number(value)).strip()


def is_region(value: object) -> bool:
    """Whether it is a span as Label Studio has them."""
    return isinstance(value, dict) and "start" in value and ("labels" in value or "taxonomy" in value)


def keys_with_spans(item: Record) -> list[str]:
    """In Label Studio's short export, spans stand under whatever name the project gave to its labels."""
    return [
        key
        for key, value in item.items()
        if isinstance(value, list)
        and (
            (not value or isinstance(value[0], (list, dict)))
            if key in SPAN_KEYS
            else value and is_region(value[0])
        )
    ]


def other_keys(item: Record, *taken: str | None) -> Record:
    return {key: item[key] for key in item if not (key in taken or key in _BOOKKEEPING)}


def spans_in(given: list[Any], keys: Keys) -> list[TextSpan]:
    spans, refinements = [], []
    for each in given:
        match each:
            case [start, end, kind] if "start" not in keys:
                spans.append(quoted_span(start, end, kind, partial=True))
            case dict() if not keys and each.keys() == _REGION_KEYS and type(each["labels"]) is list:
                for kind in each["labels"]:  # this case only saves time
                    spans.append(quoted_span(each["start"], each["end"], kind, each["text"]))
            case {"start": start, "end": end, "taxonomy": list(paths)}:
                leaves = [path[-1] if isinstance(path, list) and path else path for path in paths]
                refinements += [quoted_span(start, end, leaf, each.get("text")) for leaf in leaves]
            case _:
                spans += _spans_by_keys(each, keys)
    if refinements:  # a taxonomy gives the type of a region that has no label
        labelled = {span[:2] for span in spans}
        spans += [span for span in refinements if span[:2] not in labelled]
    return spans


def _spans_by_keys(given: Any, keys: Keys) -> list[TextSpan]:
    parts = dict.fromkeys(PART_KEYS)
    for role, usual in PART_KEYS.items():
        if role in keys:
            parts[role] = value_at(given, keys[role])
        elif isinstance(given, dict):
            for key in usual:
                if key in given:
                    parts[role] = given[key]
                    break
    start, end, last, kinds, quote = parts.values()
    if last is not None and isinstance(whole_number(last), int):
        end = whole_number(last) + 1
    is_unannotated = kinds is None and isinstance(given, dict) and given.get("type", "") is None
    if start is None or end is None or (kinds is None and not is_unannotated):
        cause = f"expected a span with a start, an end and a label, but it has {listed(given)}."
        raise InputError(cause, hint=NAME_THE_KEYS)
    # Old versions of doccano give only the number of a label.
    kinds = kinds if isinstance(kinds, list) else [str(kinds) if type(kinds) is int else kinds]
    return [quoted_span(start, end, kind, quote, partial=is_unannotated) for kind in kinds]
