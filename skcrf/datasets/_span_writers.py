"""Texts with spans as the JSON that doccano and Label Studio import."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from .._features.text.spans import TextSpan
from ._offsets import in_utf16
from ._reading import errors_at
from ._writing import check_text

Annotations = Iterable[tuple[str, list[TextSpan], dict[str, Any]]]  # with each text's other keys

UTF16_MARK = {"offsets": "utf-16"}  # skcrf once wrote characters for doccano, and never this key


def doccano_lines(annotated: Annotations, from_name: str, to_name: str) -> list[str]:
    return [line + "\n" for line in _as_json(_example(*record) for record in annotated)]


def _example(text: str, spans: list[TextSpan], fields: dict[str, Any]) -> dict[str, Any]:
    units = in_utf16(text, spans)
    mark = {} if units == [span[:3] for span in spans] else UTF16_MARK
    return _beside(fields, {"text": text, "label": units, **mark})


def _beside(fields: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """The record's other keys, renamed where the tool needs their names."""
    return {f"input_{key}" if key in own else key: value for key, value in fields.items()} | own


def label_studio_tasks(annotated: Annotations, from_name: str, to_name: str) -> list[str]:
    items = [_task(number, *record, from_name, to_name) for number, record in enumerate(annotated)]
    return ["[\n", ",\n".join(_as_json(items)), "\n]\n"]


def _task(
    record: int, text: str, spans: list[TextSpan], fields: dict[str, Any], from_name: str, to_name: str
) -> dict[str, Any]:
    results = []
    for number, (start, end, kind, probability, _) in enumerate(spans):
        value = {"start": start, "end": end, "text": text[start:end], "labels": [kind]}
        result: dict[str, Any] = {"id": f"span-{record}-{number}", "from_name": from_name, "to_name": to_name}
        result |= {"type": "labels", "value": value}
        results.append(result if probability is None else result | {"score": float(probability)})
    prediction: dict[str, Any] = {"model_version": "skcrf", "result": results}
    if scores := [result["score"] for result in results if "score" in result]:
        prediction["score"] = min(scores)
    return {"data": _beside(fields, {"text": text}), "predictions": [prediction]}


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
