"""Making one record of several annotations of a text, and finding the texts that nobody annotated."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations, groupby
from typing import Any, NamedTuple

from .._features.text.spans import TextSpan

Types = dict[str | None, set[str]]  # those that each annotator uses anywhere

_MIN_RUN = 5
_MAX_CHANCE = 0.005


class Annotation(NamedTuple):
    """What one annotator marked in one text."""

    text: str
    spans: list[TextSpan]
    fields: dict[str, Any]  # the record's other keys
    place: str
    # "doccano" and "brat" export unopened texts too. "model" and "import" are pre-labels with and without
    # scores. The offsets of "inline" were counted by the reader.
    tool: str = ""
    task: Hashable = None  # with the text, it identifies the annotations that belong together
    annotator: str | None = None
    rank: tuple[bool, str] = (False, "")  # whether it is the ground truth, and its time


def grouped(annotations: list[Annotation]) -> list[list[Annotation]]:
    """The annotations of each task. Other copies of a text belong together only if each adds its own types."""
    if len({each.text for each in annotations}) == len(annotations):
        return [[each] for each in annotations]
    copies = defaultdict(list)
    for each in annotations:
        copies[each.task, each.text].append(each)
    apart = {key for key, group in copies.items() if key[0] is None and group[1:] and not _add_types(group)}
    groups = []
    for each in annotations:
        key = each.task, each.text
        if group := [each] if key in apart else copies.pop(key, None):
            groups.append(group)
    return groups


def _add_types(group: list[Annotation]) -> bool:
    return all(each.spans for each in group) and not any(
        a.type == b.type or _overlap(a, b)
        for first, second in combinations(group, 2)
        for a in first.spans
        for b in second.spans
    )


def _overlap(a: Sequence[Any], b: Sequence[Any]) -> bool:
    return a[0] < b[1] and b[0] < a[1]


def by_majority(group: list[Annotation], types: Types) -> list[TextSpan]:
    """The spans that at least half of the annotators marked. Of two that compete, the one with more votes stays.

    Annotators who share no type worked on different tasks, so they have no vote on each other's spans.
    """
    marked: dict[str | None, list[TextSpan]] = {}
    for each in group:
        if each.spans or each.tool != "doccano":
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
