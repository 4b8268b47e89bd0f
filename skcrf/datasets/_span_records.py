"""What the readers of spans share: checking records, leaving some out, and counting what was done."""

from collections import Counter, defaultdict
from pathlib import PurePosixPath
from typing import Any

from .._features.text.spans import TextSpan, check_within
from .._utils import Explained, Hint, InputError, describe, plural
from ._annotators import Annotation, by_majority, grouped, unlikely_runs
from ._offsets import (
    CHARACTERS,
    UTF16,
    Counting,
    counting_by_quotes,
    counting_by_words,
    in_characters,
    matches_quote,
    may_drift,
)
from ._reading import ReadOptions

PRE_LABELS = ("model", "import")

_IF_UTF16 = Hint(
    "If they do, pass utf16=True, and otherwise utf16=False.",
    "If they do, give --utf16, and otherwise --no-utf16.",
)
_IF_UNANNOTATED = Hint(
    "Pass unannotated='drop' to leave them out, or unannotated='keep' if they truly have no spans.",
    "Give --unannotated drop to leave them out, or --unannotated keep if they truly have no spans.",
)
_SKIP = Hint("Pass on_error='skip'", "Give --on-error skip")


class SpanFileWarning(Explained, UserWarning):
    """Part of an annotation file was left out or converted."""


class Records:
    """The annotations that have been read, the errors in others, and how often each remark applies."""

    def __init__(self, name: str, options: ReadOptions) -> None:
        self.name, self.options = name, options
        self.file: PurePosixPath | None = None  # the one being read, if there may be several
        self.feature: str | None = None  # the one that holds the types in the files of WebAnno so far
        self.remarks: Counter[str] = Counter()
        self._annotations: list[Annotation] = []
        self._errors: list[InputError] = []
        self._open = [(name, 0)]  # the records being read, each with the number of annotations before it

    def at(self, place: str) -> "Records":
        """A context for one record. An error in it waits for `finish`, which knows whether any others are sound."""
        self._open.append((place, len(self._annotations)))
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> bool:
        place, count = self._open.pop()
        if isinstance(error, InputError):
            del self._annotations[count:]
            self._errors.append(error if error.cause.startswith(place) else error.restate(f"{place}: "))
        return isinstance(error, InputError)

    def add(self, text: str, spans: list[Any], fields: dict[str, Any], **about: Any) -> None:
        fields = {"file": str(self.file), **fields} if self.file else fields
        self._annotations.append(Annotation(text, spans, fields, self._open[-1][0], **about))

    def finish(self) -> list[Annotation]:
        """One annotation for each text, with its offsets in characters."""
        found = self._chosen()
        counting, groups = self._counting(found), grouped(found)
        found = self._merged(found, groups, counting) if groups else self._checked(found, counting)
        self._report_errors(bool(found))
        return self._without_unannotated(found)

    def warning(self) -> SpanFileWarning | None:
        remarks = "; ".join(f"{remark}: {count:,}" for remark, count in self.remarks.items() if count)
        return SpanFileWarning(f"{self.name} has {remarks}.") if remarks else None

    def _chosen(self) -> list[Annotation]:
        """The annotations by people, if there are any, and of those the chosen annotator's."""
        found = [each for each in self._annotations if each.tool not in PRE_LABELS] or self._annotations
        self.remarks["pre-labelled tasks, which are left out"] += len(self._annotations) - len(found)
        if self.options.annotator is None or not found:
            return found
        own = [each for each in found if each.annotator == self.options.annotator]
        if not own:
            names = sorted({each.annotator for each in found if each.annotator})
            known = f"Its annotators are {', '.join(names)}." if names else "It names no annotators."
            raise InputError(f"{self.name} has nothing by the annotator {self.options.annotator}. {known}")
        return own

    def _merged(
        self, found: list[Annotation], groups: list[list[int]], counting: Counting
    ) -> list[Annotation]:
        """Each group's result takes the place of its first annotation."""
        types: dict[str | None, set[str]] = defaultdict(set)
        parts = [[each] for each in found]
        for each in found:
            types[each.annotator].update(span[2] for span in each.spans)
        for group in groups:
            top = max(found[index].rank for index in group)
            best = [found[index] for index in group if found[index].rank == top]
            remark = "tasks with several annotations, of which the ground truth or the latest was read"
            self.remarks[remark] += len(best) < len(group)
            for index in group:
                parts[index] = best if index == group[0] else []
        parts = [self._checked(part, counting) for part in parts]
        self.remarks["texts with several annotations, which were merged"] += sum(len(p) > 1 for p in parts)
        return [p[0]._replace(spans=by_majority(p, types)) if p[1:] else p[0] for p in parts if p]

    def _counting(self, annotations: list[Annotation]) -> Counting:
        """How the file counts the offsets of the spans that it does not quote."""
        utf16 = self.options.utf16
        unsure = [each for each in annotations if each.tool != "inline" and may_drift(each.text)]
        unsure = [each for each in unsure if each.spans and not _are_quoted(each.spans)]
        is_doccano = bool(unsure) and all(each.tool == "doccano" for each in unsure)
        usual = UTF16 if utf16 or (utf16 is None and is_doccano) else CHARACTERS
        counting = counting_by_words((each[:2] for each in unsure), usual, utf16)
        if counting.is_utf16 and not usual.is_utf16:
            raise InputError(
                f"The spans of {self.name} fit its words better if their offsets count UTF-16 units, as a "
                "browser's do.",
                hint=_IF_UTF16,
            )
        return counting

    def _checked(self, annotations: list[Annotation], counting: Counting) -> list[Annotation]:
        sound, is_as_given = [], counting is CHARACTERS and not self.options.utf16
        for each in annotations:
            if each.tool == "inline" or (is_as_given and _all_fit(each.text, each.spans)):
                sound.append(each)
            else:
                with self.at(each.place):
                    sound.append(each._replace(spans=self._converted(each.text, each.spans, counting)))
        return sound

    def _converted(self, text: str, spans: list[TextSpan], counting: Counting) -> list[TextSpan]:
        if is_quoted := _are_quoted(spans):
            counting = counting_by_quotes(text, spans, self.options.utf16)
        is_as_given = counting == CHARACTERS or not (is_quoted or may_drift(text))
        converted = spans if is_as_given else in_characters(text, spans, counting)
        if converted is None:
            raise InputError(
                f"a span ends past its text, or inside a character, if it counts {counting.name}."
            )
        # That is no news if the user says so, or if the tool always counts so.
        if converted != spans and not (counting == UTF16 and (self.options.utf16 or not is_quoted)):
            self.remarks[f"texts whose offsets counted {counting.name}, and were converted"] += 1
        for span in converted:
            check_within(span, text)
            if not matches_quote(span, text):
                self._check_nearly_quoted(span, text)
        return converted

    def _check_nearly_quoted(self, span: TextSpan, text: str) -> None:
        found, quote = text[span.start : span.end], span.text or ""
        if list(filter(str.isalnum, found)) != list(filter(str.isalnum, quote)):
            raise InputError(
                f"the span {span[:3]} should be {describe(quote)}, but there the text has {describe(found)}.",
                hint="Was the text edited, or its encoding or Unicode normal form changed, after it was annotated?",
            )
        self.remarks["spans whose quoted text differs in punctuation, and whose offsets were kept"] += 1

    def _report_errors(self, has_sound_records: bool) -> None:
        if not self._errors:
            return
        first, count = self._errors[0], len(self._errors)
        if not has_sound_records:
            raise first
        if self.options.on_error != "skip":
            pairs = zip(first.hint, _SKIP, strict=True)
            ways = (
                f"{own} {skip} to leave out {plural(count, 'bad record')}.".lstrip() for own, skip in pairs
            )
            raise first.restate(hint=Hint(*ways))
        self.remarks[f"bad records, which are left out (the first is {first.cause.rstrip('.')})"] += count

    def _without_unannotated(self, found: list[Annotation]) -> list[Annotation]:
        choice = self.options.unannotated
        if choice == "keep" or not (
            choice or any(each.tool in ("doccano", "brat", "inception") for each in found)
        ):
            return found
        are_empty = [not each.spans for each in found]
        runs = list(unlikely_runs(are_empty))
        if runs and not choice:
            raise InputError(
                f"{found[runs[0][0]].place}: here begin {len(runs[0]):,} texts in a row without spans, of "
                f"{len(found):,} in all. They look as if nobody has annotated them.",
                hint=_IF_UNANNOTATED,
            )
        dropped = {i for run in runs or [range(len(found) if choice else 0)] for i in run if are_empty[i]}
        self.remarks["unannotated texts, which are left out"] += len(dropped)
        return [each for index, each in enumerate(found) if index not in dropped]


def _all_fit(text: str, spans: list[TextSpan]) -> bool:
    for start, end, _, _, quote in spans:
        if end > len(text) or (quote is not None and quote != text[start:end]):
            return False
    return True


def _are_quoted(spans: list[TextSpan]) -> bool:
    return any(span.text is not None for span in spans)
