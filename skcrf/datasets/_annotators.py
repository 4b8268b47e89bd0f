"""Making one record of several annotations of a text, and finding the texts that nobody annotated."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations, groupby, product
from typing import Any, NamedTuple

from .._features.text.spans import TextSpan

_MIN_RUN = 5
_MAX_CHANCE = 0.005


class Annotation(NamedTuple):
    """What one annotator marked in one text."""

    text: str
    spans: list[Any]  # TextSpans, or triples if there is nothing to check
    fields: dict[str, Any]  # the record's other keys
    place: str
    # "doccano" and "brat" export unopened texts too, and "inception" is from a document with nothing marked.
    # "model" and "import" are pre-labels with and without scores. The reader counted the offsets of "inline".
    tool: str = ""
    task: Hashable = None  # with the text, it identifies the annotations that belong together
    annotator: str | None = None
    rank: tuple[bool, str] = (False, "")  # whether it is the ground truth, and its time


def grouped(annotations: list[Annotation]) -> list[list[int]]:
    """Where a task has several annotations. Other copies of a text belong together if each adds its own types."""
    counts, copies = Counter(each.text for each in annotations), defaultdict(list)
    for index, each in enumerate(annotations):
        if counts[each.text] > 1:
            copies[each.task, each.text].append(index)
    return [
        group
        for (task, _), group in copies.items()
        if group[1:] and (task is not None or _add_types([annotations[index].spans for index in group]))
    ]


def _add_types(copies: list[list[Any]]) -> bool:
    pairs = (pair for first, second in combinations(copies, 2) for pair in product(first, second))
    return all(copies) and not any(a[2] == b[2] or _overlap(a, b) for a, b in pairs)


def _overlap(a: Sequence[Any], b: Sequence[Any]) -> bool:
    return a[0] < b[1] and b[0] < a[1]


def by_majority(group: list[Annotation], types: dict[str | None, set[str]]) -> list[TextSpan]:
    """The spans that at least half of the annotators marked. Of two that compete, the one with more votes stays.

    `types` are those that each annotator uses anywhere. Two who share none worked on different tasks, so they
    have no vote on each other's spans.
    """
    marked: dict[str | None, list[TextSpan]] = {}
    for each in group:
        if each.spans or each.tool not in ("doccano", "inception"):
            new = [TextSpan(*span[:3]) for span in each.spans]
            old = marked.get(each.annotator, [])
            marked[each.annotator] = [a for a in old if not any(_corrects(b, a) for b in new)] + new
    votes = defaultdict(set)
    for annotator, spans in marked.items():
        for span in spans:
            votes[span].add(annotator)
    kept: list[TextSpan] = []
    for span in sorted(votes, key=lambda span: -len(votes[span])):
        own = set().union(*(types[name] for name in votes[span]))
        voters = {name for name in marked if not types[name] or types[name] & own}
        rivals = (other for other in kept if _overlap(span, other) and votes[other] <= voters - votes[span])
        if 2 * len(votes[span]) >= len(voters) and not any(rivals):
            kept.append(span)
    return sorted(kept, key=lambda span: (span.start, span.end, span.type or ""))


def _corrects(later: TextSpan, earlier: TextSpan) -> bool:
    return later[:2] == earlier[:2] or (later.type == earlier.type and _overlap(later, earlier))


def unlikely_runs(are_empty: list[bool]) -> Iterator[range]:
    """The runs of texts without spans that would hardly occur if the texts were shuffled."""
    total, n_empty, end = len(are_empty), sum(are_empty), 0
    for is_empty, run in groupby(are_empty):
        start, end = end, end + len(list(run))
        if is_empty and end - start >= max(_MIN_RUN, total / 50):
            chance = math.prod((n_empty - i) / (total - i) for i in range(end - start))
            # Work usually stops before the end. Elsewhere a run has many places, and honest texts cluster.
            if chance * (1 if end == total else 1000 * (total - n_empty)) < _MAX_CHANCE:
                yield range(start, end)
