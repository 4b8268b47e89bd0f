"""The mistakes among predicted spans, as a list and as a web page."""

import html
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from .._features.text.spans import SpanLists, TextSpan, Triple, read_span_lists
from .._features.text.tokenizers import read_texts
from .._utils import check_number, check_option, plural, printable
from ..pickles import pickled_by_name
from .highlighting import PAGE_END, PAGE_START, Highlights
from .matching import MATCHES, kind_of, matched, paired

_KINDS = {
    "missed": "a true span that was not predicted",
    "spurious": "a predicted span that is not true",
    "mistyped": "the wrong type",
    "miscut": "the right type, with the wrong start or end",
}
_STYLE = """<style>
table {border-collapse: collapse} th {text-align: left} td, th {padding: 0 1em 0 0}
.errors {width: 100%; margin-top: 1.5em} .errors td {border-top: 1px solid #8885}
</style>"""


@pickled_by_name
class OffsetError(NamedTuple):
    """A "missed", "spurious", "mistyped" or "miscut" span of the text `record`.

    `probability` is how sure the model was of its mistake, if that is known: the probability of `predicted`,
    or for a missed span 1 minus that of `true`. `context` is the text around both, from `context_start` on.
    """

    record: int
    kind: str
    true: TextSpan | None
    predicted: TextSpan | None
    probability: float | None
    context: str
    context_start: int


def offset_errors(
    texts: Iterable[str],
    y_true: SpanLists,
    y_pred: SpanLists,
    *,
    match: str = "exact",
    candidates: SpanLists | None = None,
    context: int = 40,
) -> list[OffsetError]:
    """List the missed, spurious, mistyped and miscut spans. No span is in more than one mistake.

    Parameters
    ----------
    texts : list of str
    y_true, y_pred : list of lists of (start, end, type)
        The right and the predicted spans of each text. They may overlap, and a repeated one counts once.
    match : {"exact", "overlap", "cover"}, default="exact"
        Leave out the mistakes that this way of matching forgives.
    candidates : list of lists of TextSpan, optional
        What ``predict(texts, threshold=0.01)`` gives. True spans take their probabilities from these, or
        else 0, so that missed spans are ranked too.
    context : int, default=40
        Characters to keep on each side.

    Returns
    -------
    list of OffsetError
        The surest first. Those without a probability come last, in the order of the texts.

    Examples
    --------
    >>> error = offset_errors(["Ask Ana Ruiz."], [[(4, 12, "PER")]], [[(4, 7, "PER")]])[0]
    >>> error.kind, error.true.text, error.predicted.text
    ('miscut', 'Ana Ruiz', 'Ana')
    """
    check_option("match", match, MATCHES)
    check_number("context", context, 0, integer=True)
    texts = read_texts(texts)
    truth, found = _probabilities(y_true, texts, "y_true"), _probabilities(y_pred, texts, "y_pred")
    known = None if candidates is None else _probabilities(candidates, texts, "candidates")
    errors = []
    for record, (text, true, predicted) in enumerate(zip(texts, truth, found, strict=True)):
        recalled, correct = matched(true, predicted, match), matched(predicted, true, match)
        for one, other in paired(true, predicted):
            if (one is None or one in recalled) and (other is None or other in correct):
                continue
            chance = None if known is None or one is None else known[record].get(one, 0.0)
            sureness = predicted[other] if other else None if chance is None else 1 - chance
            sides = (
                TextSpan(*one, chance, text[one[0] : one[1]]) if one else None,
                TextSpan(*other, sureness, text[other[0] : other[1]]) if other else None,
            )
            ends = [end for span in sides if span for end in span[:2]]
            start = max(min(ends) - context, 0)
            around = text[start : max(ends) + context]
            errors.append(OffsetError(record, kind_of(one, other), *sides, sureness, around, start))
    return sorted(
        errors, key=lambda e: (e.probability is None, -(e.probability or 0), e.record, e.context_start)
    )


def _probabilities(spans: SpanLists, texts: list[str], name: str) -> list[dict[Triple, float | None]]:
    return [{span[:3]: span.probability for span in found} for found in read_span_lists(spans, texts, name)]


def offset_errors_html(errors: Iterable[OffsetError], *, title: str = "Mistakes") -> str:
    """A web page that shows each mistake in its context. It loads nothing else. Save it as UTF-8.

    Parameters
    ----------
    errors : list of OffsetError
        What `offset_errors` gives, or a part of it. They keep their order.
    title : str, default="Mistakes"

    Returns
    -------
    str
    """
    errors, title = list(errors), html.escape(printable(title))
    counts, n_texts = Counter(error.kind for error in errors), len({error.record for error in errors})
    lines = [
        f"{PAGE_START.format(title=title, style=_STYLE)}<h1>{title}</h1>",
        f"<p>{plural(len(errors), 'mistake')} in {plural(n_texts, 'text')}. Texts are numbered from 0. "
        "True spans are blue and dashed, and wrong predictions red.</p><table>",
        *(f"<tr><th>{kind}</th><td>{counts[kind]:,}</td><td>{_KINDS[kind]}</td></tr>" for kind in _KINDS),
        '</table><table class="errors"><tr><th>Text</th><th>Mistake</th><th>Probability</th><th>Context</th></tr>',
    ]
    for record, kind, true, predicted, probability, context, start in errors:
        found, truth = (
            [span._replace(start=span.start - start, end=span.end - start)] if span else []
            for span in (predicted, true)
        )
        shown = Highlights([context], [found], [truth]).to_html()
        cells = f"{record:d}", html.escape(kind), "" if probability is None else f"{probability:.2f}", shown
        lines.append(f"<tr><td>{'</td><td>'.join(cells)}</td></tr>")
    return "\n".join([*lines, "</table>", PAGE_END])
