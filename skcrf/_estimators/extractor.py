"""Raw texts to spans in characters."""

import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import Tags, metadata_routing
from sklearn.utils.validation import check_is_fitted

from .._core import CONSTRAINT_SCHEMES, SCHEMES, SequenceList
from .._features.text.spans import Adjustment, Aligner, SpanLists, TextSpan, read_annotated
from .._features.text.tokenizers import Tokenizer, TokenizerProbe, Words, tokenize
from .._predict.model import FittedModel
from .._predict.reports import Explanations
from .._utils import (
    InputError,
    ParameterError,
    check_option,
    check_sample_weight,
    describe,
    on_snapshot,
    shallow_copy,
)
from .._utils.types import Floats, Folds, SampleWeight
from ..metrics._offsets import offset_f1_score
from ..pickles import Versioned, pickled_by_name
from .crf import CRF
from .out_of_fold import find_label_errors
from .tagger import Tagger
from .vectorizers import TemplateVectorizer
from .wrappers import fitted_model, named_steps_of, open_model

_STEM, _ENDING, _LONG_FORM = "lower.prefix(5)", "lower.suffix(3)", "stands_for.lower"
_PROSE = (
    "ner",
    "word[0].lower.ngrams(3)",
    "word[0].lower.prefix(5..6)",
    "word[0].lower.suffix(5)",
    *(f"word[{i}].{_STEM}|word[{j}].{_STEM}" for i, j in [(-1, 0), (0, 1), (-1, 1)]),
    *(f"word[{i}].{_ENDING}|word[{j}].{_ENDING}" for i, j in [(-1, 0), (0, 1)]),
    *(f"word[0].{_LONG_FORM}{part}" for part in ("", ".prefix(4)", ".suffix(2..4)", ".ngrams(3)")),
    "word[-1..1].stands_for.short_shape",
    "space[0]",
    "newline[0..1]",
)
_SYNONYMS = {"iob2": "bio", "iobes": "bioes"}


def default_tagger(tokenizer: Tokenizer, scheme: str, y: list[list[str]] | None = None) -> Pipeline:
    """`y` is what it will learn, if that is known. Tune this on dev splits, with benchmarks/text_accuracy.py."""
    check_option("scheme", scheme, SCHEMES)
    if tokenizer == "whitespace":
        edge_templates = ["word[-1].short_shape.suffix(1)", "word[-1..0].short_shape"]
        vectorizer, c2 = TemplateVectorizer("fields", edge_templates=edge_templates), 0.02
    elif tokenizer == "characters":
        vectorizer, c2 = TemplateVectorizer("characters"), 0.1
    else:
        vectorizer, c2 = TemplateVectorizer(list(_PROSE)), 0.03
    constraints = _SYNONYMS.get(scheme, scheme)
    # Without a tag that can stand alone, constraints would leave a text of one token no labelling.
    has_lone_tag = y is None or any(tag[0] in ("O", SCHEMES[scheme].single) for tags in y for tag in tags)
    is_constrained = has_lone_tag and constraints in CONSTRAINT_SCHEMES
    return make_pipeline(vectorizer, CRF(c2=c2, constraints=constraints if is_constrained else None))


_TEXTS_NOT_METADATA = {"texts": metadata_routing.UNUSED}
_DATA_NOT_METADATA = {**_TEXTS_NOT_METADATA, "spans": metadata_routing.UNUSED}


@pickled_by_name
class TextLabelError(NamedTuple):
    """A token, ``texts[record][start:end]``, with its doubtful tag and the likeliest one.

    Each tag has its out-of-fold probability.
    """

    record: int
    start: int
    end: int
    text: str
    label: str
    probability: float
    suggestion: str
    suggestion_probability: float


class SpanExtractor(Versioned, BaseEstimator):
    """Learn from texts with spans marked by character offsets, and find such spans in new texts.

    It cuts texts into tokens, turns spans into tags, and trains a tagger on them.

    Parameters
    ----------
    tagger : estimator, Pipeline or search, optional
        It takes lists of words, and ends in an estimator of skcrf. By default, templates and a `CRF`, with
        the preset "fields" for the tokenizer "whitespace", "characters" for "characters", and otherwise
        "ner". Setting a nested parameter, such as ``tagger__crf__c2``, puts that default in place of None.
    tokenizer : {"words", "whitespace", "characters"}, compiled pattern or function, default="words"
        A pattern matches each token. A function takes a text and gives ``(start, end)`` pairs in order.
    scheme : str, default="bio"
        The tags that the tagger learns, such as "bio", "bioes" or "bilou".
    on_cut : {"widen", "drop", "error"}, default="widen"
        What to do with a span that starts or ends inside a token. "widen" takes the whole token.
    on_overlap : {"longest", "shortest", "error"}, default="longest"
        Which to keep of spans that share a token. Between equals, the earlier one stays.

    Attributes
    ----------
    tagger_ : estimator
        The fitted clone of `tagger`.
    tokenizer_ : str, pattern or function
        The tokenizer, as it was in `fit`.
    types_ : list of str
        The span types that were learned, sorted.
    adjustments_ : list of Adjustment
        Each change that a training span needed, as ``(record, span, text, reason, result)``.

    Examples
    --------
    >>> texts = ["Ana flew to Lima.", "Lima is far.", "Ask Ana."]
    >>> spans = [[(0, 3, "PER"), (12, 16, "LOC")], [(0, 4, "LOC")], [(4, 7, "PER")]]
    >>> [span[:3] for span in SpanExtractor().fit(texts, spans).predict(["Ana is in Lima."])[0]]
    [(0, 3, 'PER'), (10, 14, 'LOC')]
    """

    __metadata_request__fit = _DATA_NOT_METADATA
    __metadata_request__predict = _TEXTS_NOT_METADATA
    __metadata_request__score = _DATA_NOT_METADATA

    tagger_: BaseEstimator
    tokenizer_: Tokenizer
    types_: list[str]
    adjustments_: list[Adjustment]
    _probe = TokenizerProbe({})  # a model that was stored without one has nothing to check

    def __init__(
        self,
        tagger: BaseEstimator | None = None,
        *,
        tokenizer: Tokenizer = "words",
        scheme: str = "bio",
        on_cut: str = "widen",
        on_overlap: str = "longest",
    ) -> None:
        self.tagger = tagger
        self.tokenizer = tokenizer
        self.scheme = scheme
        self.on_cut = on_cut
        self.on_overlap = on_overlap

    def set_params(self, **params: Any) -> "SpanExtractor":
        """Set parameters, those of the tagger too, and return the extractor."""
        chosen = self.get_params(deep=False) | params
        if chosen["tagger"] is None and any(name.startswith("tagger__") for name in params):
            params["tagger"] = default_tagger(chosen["tokenizer"], chosen["scheme"])
        return super().set_params(**params)

    def fit(
        self, texts: Iterable[str], spans: SpanLists, sample_weight: SampleWeight = None
    ) -> "SpanExtractor":
        """Learn to find the spans. If any had to be adjusted, one warning gives the counts.

        Parameters
        ----------
        texts : list of str
        spans : list of lists of (start, end, type)
            For each text, all of its spans, in any order. ``text[start:end]`` is the span.
        sample_weight : array-like of shape (n_texts,), optional
            How much each text counts.

        Returns
        -------
        self
        """
        X, y, aligner = self._tagged(texts, spans)
        tagger = self._new_tagger(y)
        params = {}
        if sample_weight is not None:
            prefix = (
                "" if get_config()["enable_metadata_routing"] else named_steps_of(tagger, fitted=False)[-1][0]
            )
            params[prefix + "sample_weight"] = check_sample_weight(sample_weight, len(X))
        tagger.fit(X, y, **params)
        open_model(tagger)  # refuses what cannot predict spans
        # One update, so that a failed refit leaves the earlier model whole.
        self.__dict__.update(
            tagger_=tagger,
            tokenizer_=self.tokenizer,
            types_=aligner.types,
            adjustments_=aligner.adjustments,
            _probe=TokenizerProbe.of(self.tokenizer, (words.text for words in X)),
        )
        return self

    @on_snapshot
    def predict(self, texts: Iterable[str], *, threshold: float | None = None) -> list[list[TextSpan]]:
        """The spans of each text, in order of their starts and then their ends.

        Parameters
        ----------
        texts : list of str
        threshold : float, optional
            Give every span whose exact probability is at least this, in place of those of the best
            labelling. At 0.5 or less, they may overlap.

        Returns
        -------
        list of list of TextSpan
        """
        model = self._fitted_model()
        return model.find_spans(model.tokenize(texts), threshold)

    def score(self, texts: Iterable[str], spans: SpanLists, sample_weight: SampleWeight = None) -> float:
        """The F1 of `predict` against the spans as they are given: offsets and type must be exact."""
        texts, spans = read_annotated(texts, spans)
        return float(offset_f1_score(spans, self.predict(texts), sample_weight=sample_weight))

    def tokenize(self, texts: Iterable[str]) -> list[list[str]]:
        """The words of each text, as `tagger_` takes them. Each list also has their `starts` and `ends`."""
        return SequenceList(
            self._fitted_model().tokenize(texts)
            if hasattr(self, "tokenizer_")
            else tokenize(texts, self.tokenizer)
        )

    @on_snapshot
    def explain(self, texts: Iterable[str]) -> Explanations:
        """For each token of each text, its word and what favours its tag over the runner-up."""
        model = self._fitted_model()
        return model.explain(model.tokenize(texts))

    @on_snapshot
    def predict_entropy(self, texts: Iterable[str]) -> Floats:
        """For each text, the entropy of its labellings in nats. The highest are the most worth labelling."""
        sequences = self._fitted_model().tokenize(texts)
        return Tagger(self.tagger_).predict_entropy(sequences)

    def find_label_errors(
        self,
        texts: Iterable[str],
        spans: SpanLists,
        *,
        n: int | None = None,
        groups: Any = None,
        cv: Folds = None,
        n_jobs: int | None = None,
    ) -> list[TextLabelError]:
        """Rank the tokens whose annotation is most likely wrong, by taggers that were fitted without them.

        The extractor need not be fitted, and does not change.

        Parameters
        ----------
        texts, spans
            As in `fit`.
        n, groups, cv, n_jobs
            As in `skcrf.model_selection.find_label_errors`.

        Returns
        -------
        list of TextLabelError
            The least probable tag first.
        """
        X, y, _ = self._tagged(texts, spans)
        tagger = self._new_tagger(y)
        errors = []
        for error in find_label_errors(tagger, X, y, n=n, groups=groups, cv=cv, n_jobs=n_jobs):
            words, token = X[error.sequence], error.token
            place = error.sequence, words.starts[token], words.ends[token], words[token]
            errors.append(TextLabelError(*place, *error[3:]))
        return errors

    def _snapshot(self) -> "SpanExtractor":
        return shallow_copy(self)

    def _new_tagger(self, y: list[list[str]]) -> BaseEstimator:
        if self.tagger is None:
            return default_tagger(self.tokenizer, self.scheme, y)
        if not (hasattr(self.tagger, "fit") and hasattr(self.tagger, "predict")):
            raise ParameterError(
                f"tagger must be an estimator, a Pipeline or a search, not {describe(self.tagger)}.",
                hint="For a preset, give make_pipeline(TemplateVectorizer(preset), CRF()).",
            )
        return clone(self.tagger)

    def _tagged(self, texts: Iterable[str], spans: SpanLists) -> tuple[list[Words], list[list[str]], Aligner]:
        aligner = Aligner(self.scheme, self.on_cut, self.on_overlap)
        texts, given = read_annotated(texts, spans)
        X = tokenize(texts, self.tokenizer)
        y = aligner.tags(X, given)
        summary = aligner.summary(sum(map(len, given))) if aligner.adjustments else ""
        if not aligner.types:
            raise InputError("There are no spans to learn from.", hint=summary)
        if summary:
            warnings.warn(f"{summary} After fit, adjustments_ lists each case.", stacklevel=3)
        return X, y, aligner

    def _fitted_model(self) -> FittedModel:
        check_is_fitted(self)
        return fitted_model(self.tagger_)._replace(
            tokenizer=self.tokenizer_, probe=self._probe, types=self.types_
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        tags.target_tags.required = True
        return tags
