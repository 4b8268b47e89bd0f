"""Every method of the final estimator, reached through the Pipelines and searches around it."""

from collections.abc import Callable
from typing import Any

from sklearn.utils.metaestimators import available_if

from .._predict.reports import Explanations, TopFeatures
from .._predict.spans import Span
from .._utils import ParameterError
from .._utils.types import Floats, LabelSequences, OptionalLabels, SampleWeight, Seed, Sequences
from ..pickles import Versioned
from .base import ChainEstimator
from .wrappers import Model, Wrapper, extractor_in, fitted_model, open_model, steps_of


def _estimator_has(name: str) -> Callable[["Tagger"], bool]:
    return lambda tagger: hasattr(tagger.estimator, name)


def _final_estimator(model: Model) -> ChainEstimator:
    extractor = extractor_in(model)
    return open_model(model if extractor is None else extractor.tagger_)[1]


class Tagger(Versioned, Wrapper):
    """All that a fitted model can predict, from the same raw tokens that its `predict` takes.

    scikit-learn's Pipelines and searches forward only scikit-learn's own methods. A Tagger runs their
    transformers and calls the final estimator. It has just the methods that this estimator has, with the
    same parameters, and its fitted attributes, such as `classes_`. Spans and explanations get their words.

    Around a SpanExtractor it takes texts. `predict_spans` and `score` are then the extractor's `predict` and
    `score`. The other methods are about the tags that its `tagger_` gives to the tokens of its `tokenize`.

    Parameters
    ----------
    model : estimator, SpanExtractor, Pipeline or search
        Fitted, and nested to any depth. It is not copied, so the Tagger follows a refit.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from skcrf import CRF, TemplateVectorizer
    >>> from skcrf.datasets import load_sample
    >>> tagger = Tagger(make_pipeline(TemplateVectorizer("ner"), CRF()).fit(*load_sample()))
    >>> [span.text for span in tagger.predict_spans([["She", "lives", "in", "Lima", "."]])[0]]
    ['Lima']
    """

    def __init__(self, model: Model) -> None:
        self.model = model.model if isinstance(model, Tagger) else model
        _final_estimator(self.model)

    @property
    def estimator(self) -> ChainEstimator:
        """The final estimator."""
        return _final_estimator(self.model)

    def predict(self, X: Sequences, *, allowed: OptionalLabels = None) -> list[list[Any]]:
        """The most likely labels of each sequence."""
        return self._call("predict", X, allowed=allowed)

    def predict_nbest(
        self, X: Sequences, n: int = 5, *, allowed: OptionalLabels = None
    ) -> list[list[tuple[list[Any], float]]]:
        """The exact `n` best ``(labels, score)`` of each sequence."""
        return self._call("predict_nbest", X, n, allowed=allowed)

    def predict_spans(
        self, X: Sequences, *, allowed: OptionalLabels = None, scheme: str | None = None
    ) -> list[list[Span]]:
        """The spans of each sequence. The `text` of each is its words, joined by spaces."""
        if extractor_in(self.model) is None:
            return fitted_model(self.model).predict_spans(X, allowed, scheme)
        if allowed is not None or scheme is not None:
            raise ParameterError(
                "The spans of a SpanExtractor take neither allowed nor scheme.",
                hint="For spans of tokens, give extractor.tokenize(texts) to Tagger(extractor.tagger_).",
            )
        return self._call_extractor("predict", X)

    def explain(self, X: Sequences, *, allowed: OptionalLabels = None) -> Explanations:
        """For each token, its word and what favours its label over the runner-up."""
        return fitted_model(self.model).explain(X, allowed)

    def top_features(self, n: int = 10, *, lowest: bool = False) -> TopFeatures:
        """For each label, the `n` features with the highest weights, or the lowest."""
        return self.estimator.top_features(n, lowest=lowest)

    def score(self, X: Sequences, y: LabelSequences, sample_weight: SampleWeight = None) -> float:
        """The final estimator's score, whatever scoring a search used."""
        if extractor_in(self.model) is not None:
            return self._call_extractor("score", X, y, sample_weight)
        return self._call("score", X, y, sample_weight)

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, X: Sequences, *, allowed: OptionalLabels = None) -> list[Floats]:
        """For each sequence, p(label) in an array of shape (n_tokens, n_labels)."""
        return self._call("predict_proba", X, allowed=allowed)

    @available_if(_estimator_has("predict_marginals"))
    def predict_marginals(
        self, X: Sequences, *, allowed: OptionalLabels = None
    ) -> list[list[dict[Any, float]]]:
        """For each token of each sequence, a ``{label: probability}`` dict."""
        return self._call("predict_marginals", X, allowed=allowed)

    @available_if(_estimator_has("predict_pairwise_marginals"))
    def predict_pairwise_marginals(self, X: Sequences, *, allowed: OptionalLabels = None) -> list[Floats]:
        """For each sequence, the probabilities of the labels of neighbouring tokens."""
        return self._call("predict_pairwise_marginals", X, allowed=allowed)

    @available_if(_estimator_has("predict_entropy"))
    def predict_entropy(self, X: Sequences, *, allowed: OptionalLabels = None) -> Floats:
        """For each sequence, the entropy of its labellings in nats."""
        return self._call("predict_entropy", X, allowed=allowed)

    @available_if(_estimator_has("log_likelihood"))
    def log_likelihood(self, X: Sequences, y: LabelSequences) -> Floats:
        """For each sequence, log p(y | X)."""
        return self._call("log_likelihood", X, y)

    @available_if(_estimator_has("sample"))
    def sample(
        self, X: Sequences, n_samples: int = 1, *, allowed: OptionalLabels = None, random_state: Seed = None
    ) -> list[list[list[Any]]]:
        """For each sequence, `n_samples` exact draws of its labels."""
        return self._call("sample", X, n_samples, allowed=allowed, random_state=random_state)

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.startswith("_"):
            return getattr(self.estimator, name)
        if name in vars(Tagger) and "model" in vars(self):
            raise AttributeError(
                f"A {type(self.estimator).__name__} has no {name}, and so nor has its Tagger."
            )
        raise AttributeError(f"A Tagger has no attribute {name!r}.")

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if hasattr(self, name)]

    def __repr__(self) -> str:
        return f"Tagger({self.model!r})"

    def _call_extractor(self, method: str, texts: Any, *args: object) -> Any:
        *transformers, extractor = steps_of(self.model)
        for transformer in transformers:
            texts = transformer.transform(texts)
        return getattr(extractor, method)(texts, *args)

    def _call(self, method: str, X: Sequences, *args: object, **kwargs: object) -> Any:
        model = fitted_model(self.model)
        return getattr(model.labeller, method)(model.features(X), *args, **kwargs)
