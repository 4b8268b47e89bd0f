"""Label Studio's tasks, each with its data, its annotations and a model's predictions."""

import re

from .._features.text.spans import TextSpan
from .._utils import InputError
from ._json_keys import (
    NAME_THE_TEXT,
    Record,
    is_region,
    keys_with_spans,
    name_in,
    objects_at,
    other_keys,
    spans_in,
    text_at,
    value_at,
)
from ._span_records import Records

UNFINISHED = "tasks that have no finished annotation, and are left out"

_ADDRESS = re.compile(r"(/data/(upload|local-files)/|[a-z3-]+://)\S+")


def is_task(item: Record) -> bool:
    return isinstance(item.get("data"), dict) and "text" not in item


def read_task(task: Record, records: Records, chosen_key: str | None, proven_key: str | None) -> None:
    """The key of the text is chosen by the user, or may be proven by another task of the file."""
    # An export has one of these keys in every task. Without it, the file was made for import, as by write_spans.
    is_export = "annotations" in task or "completions" in task
    given = objects_at(task, "annotations" if is_export else "predictions") or objects_at(task, "completions")
    finished = [each for each in given if not (each.get("was_cancelled") or each.get("skipped"))]
    records.remarks[UNFINISHED] += not finished
    identity, data = name_in(task.get("id")) or object(), data_of(task)
    for annotation in finished if is_export else finished[-1:]:
        target, regions = _regions(annotation, chosen_key)
        # A target is a tag of the project, which often has the name of the text's key.
        key = chosen_key or (target if target in data else text_key_of(task, proven_key))
        text, spans = text_at(data, key), spans_in(regions, {})
        check_is_text(text, spans)
        records.add(
            text,
            spans,
            other_keys(data, key, *keys_with_spans(data)),
            tool="" if is_export else "model" if "score" in annotation else "import",
            task=identity,
            annotator=name_in(annotation.get("completed_by")),
            rank=rank_of(annotation),
        )


def _regions(annotation: Record, chosen_key: str | None) -> tuple[str | None, list[object]]:
    """The tag that shows the text, and the spans in it."""
    by_target: dict[str | None, list[object]] = {}
    for result in objects_at(annotation, "result"):
        if (kind := result.get("type")) == "labels" or is_region(result.get("value")):
            by_target.setdefault(str(result.get("to_name")), []).append(result.get("value"))
        elif kind in ("hypertextlabels", "paragraphlabels"):
            raise InputError(
                "the spans lie in HTML or in paragraphs, so their offsets are not those of a plain text."
            )
    if len(by_target) > 1 and chosen_key not in by_target:
        raise InputError(
            f"the spans lie in several texts, {list(by_target)}, but one is read.", hint=NAME_THE_TEXT
        )
    target = chosen_key if len(by_target) > 1 else next(iter(by_target), None)
    return target, by_target.get(target, [])


def text_key_of(task: Record, proven_key: str | None) -> str | None:
    return next((key for key in (proven_key, "text") if key in task["data"]), None) or proven_text_key(task)


def proven_text_key(task: Record) -> str | None:
    """The task's only string, or the one that its first span names, or the only one that has that span's quote."""
    found = {key: value for key, value in task["data"].items() if isinstance(value, str)}
    match value_at(task, "annotations.0.result.0"):
        case {"to_name": str(target), "value": {"start": _}} if target in found:
            return target
        case {"value": {"start": int(start), "end": int(end), "text": str(quote)}} if len(found) > 1:
            found = {key: value for key, value in found.items() if value[start:end] == quote}
    return next(iter(found)) if len(found) == 1 else None


def data_of(task: Record) -> Record:
    return {"id": task["id"], **task["data"]} if "id" in task else task["data"]


def rank_of(annotation: Record) -> tuple[bool, str]:
    time = annotation.get("updated_at") or annotation.get("created_at") or ""
    return annotation.get("ground_truth") in (True, "True"), str(time)


def check_is_text(text: str, spans: list[TextSpan]) -> None:
    if _ADDRESS.fullmatch(text) and (text[0] == "/" or any(s.text != text[s.start : s.end] for s in spans)):
        raise InputError(
            f"the task has the path or URL of an uploaded file in place of its text: {text[:80]!r}.",
            hint="Label Studio does not export such texts. Put each file's content in place of its address.",
        )
