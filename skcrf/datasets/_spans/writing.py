"""Spans for an annotation tool to import, so that people correct them rather than start from nothing."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from ..._features.text.spans import SpanLists, TextSpan, read_annotated
from ..._utils import check_option
from .._reading import File, name_of
from .._writing import check_text, write_text
from .records import errors_at


def write_spans(
    texts: Iterable[str],
    spans: SpanLists,
    path: File,
    *,
    format: str = "auto",
    from_name: str = "label",
    to_name: str = "text",
) -> None:
    """Write texts with spans in UTF-8, as doccano's lines or as Label Studio's tasks with predictions.

    An existing file is replaced only once the new one is whole.

    Parameters
    ----------
    texts : list of str
    spans : list of lists of spans
        What `SpanExtractor.predict` gives, or ``(start, end, type)`` tuples.
    path : path or open file
        A name that ends in ``.gz`` is compressed.
    format : {"auto", "doccano", "label-studio"}, default="auto"
        "auto" is "label-studio" for a name that ends in ``.json``, and otherwise "doccano". Label Studio
        also gets each span's probability as its score, and the lowest of them as the task's.
    from_name, to_name : str, default="label" and "text"
        The names of the ``Labels`` and the ``Text`` tag in the Label Studio project.
    """
    check_option("format", format, ("auto", "doccano", "label-studio"))
    records = zip(*read_annotated(texts, spans), strict=True)
    if format == "auto":
        format = "label-studio" if name_of(path).lower().endswith((".json", ".json.gz")) else "doccano"
    if format == "doccano":
        items = [{"text": text, "label": [span[:3] for span in found]} for text, found in records]
        parts = [line + "\n" for line in _as_json(items)]
    else:
        items = [_task(number, *record, from_name, to_name) for number, record in enumerate(records)]
        parts = ["[\n", ",\n".join(_as_json(items)), "\n]\n"]
    write_text(path, iter(parts), "utf-8")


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
