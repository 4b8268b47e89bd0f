"""Predict with a saved model, importing only NumPy: a process starts fast and stays small."""

import os
from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from ._core import SequenceList
from ._predict.files.chain import Functions
from ._predict.files.loader import checked_functions, read_either_format
from ._predict.labeller import ProbabilisticLabeller
from ._predict.model import model_of_parts
from ._utils import ParameterError, count_threads
from ._utils.types import FilePath, Floats, OptionalLabels, Sequences

__all__ = ["Predictor"]


class Predictor:
    """A saved model's predictions, with the results and the checks of its estimator. `load` makes one.

    It takes what the saved model takes: tokens, feature dicts, or raw texts if that is a `SpanExtractor`.
    It never changes, and any number of threads may share it.

    Examples
    --------
    >>> from skcrf import HMM, save
    >>> save(HMM().fit([["Ana", "sings"]], [["NAME", "VERB"]]), "tagger.skcrf")
    >>> Predictor.load("tagger.skcrf").predict([["Ana", "sings"]])
    [['NAME', 'VERB']]
    """

    def __init__(self) -> None:
        raise TypeError("Make a Predictor with Predictor.load(path).")

    @classmethod
    def load(
        cls, path: FilePath, *, functions: Functions | None = None, n_jobs: int | None = None
    ) -> "Predictor":
        """Read a file of `skcrf.save` or of CRFsuite. The file is checked, and no code in it is run.

        Parameters
        ----------
        path : path
        functions : dict, optional
            The model's own template functions and tokenizer, as for `skcrf.load`.
        n_jobs : int, optional
            Threads that share one large call. None is one, and -1 all cores.

        Returns
        -------
        Predictor

        Raises
        ------
        ValueError
            If the file is damaged or too new, or if only `skcrf.load` can open its model.
        """
        with open(path, "rb") as file:
            content = file.read()
        predictor = cls.__new__(cls)
        predictor.__setstate__((content, os.fsdecode(path), checked_functions(functions), n_jobs))
        return predictor

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, in the order of the columns of `predict_proba`."""
        return self._model.labeller._model.labels.as_array()

    @property
    def has_probabilities(self) -> bool:
        """False for a perceptron or an SVM, whose methods for probabilities raise an error."""
        return isinstance(self._model.labeller, ProbabilisticLabeller)

    def predict(
        self, X: Sequences, *, allowed: OptionalLabels = None, threshold: float | None = None
    ) -> list[list[Any]]:
        """The most likely labels of each sequence. Like a `SpanExtractor`, a model of texts gives their spans."""
        if self._model.tokenizer is not None or threshold is not None:
            return self.predict_spans(X, allowed=allowed, threshold=threshold)
        return self._model.labeller.predict(self._model.features(X), allowed=allowed)

    def predict_spans(
        self,
        X: Sequences,
        *,
        allowed: OptionalLabels = None,
        scheme: str | None = None,
        threshold: float | None = None,
    ) -> list[list[Any]]:
        """The spans of each sequence as a `Tagger` gives them, or of each text as a `SpanExtractor` does.

        `allowed` and `scheme` are for models of tokens, and `threshold` is for models of texts.
        """
        model = self._model
        if model.tokenizer is not None:
            if allowed is not None or scheme is not None:
                raise ParameterError("This model reads texts, so it takes neither allowed nor scheme.")
            return model.find_spans(model.tokenize(X), threshold)
        if threshold is not None:
            raise ParameterError("This model reads tokens, and only a SpanExtractor takes a threshold.")
        return model.predict_spans(X, allowed, scheme)

    def predict_nbest(
        self, X: Sequences, n: int = 5, *, allowed: OptionalLabels = None
    ) -> list[list[tuple[list[Any], float]]]:
        """The exact `n` best ``(labels, score)`` of each sequence."""
        return self._model.labeller.predict_nbest(self._features(X), n, allowed=allowed)

    def predict_proba(self, X: Sequences, *, allowed: OptionalLabels = None) -> list[Floats]:
        """For each sequence, p(label) in an array of shape (n_tokens, n_labels)."""
        return self._probabilistic().predict_proba(self._features(X), allowed=allowed)

    def predict_marginals(
        self, X: Sequences, *, allowed: OptionalLabels = None
    ) -> list[list[dict[Any, float]]]:
        """For each token of each sequence, a ``{label: probability}`` dict."""
        return self._probabilistic().predict_marginals(self._features(X), allowed=allowed)

    def predict_entropy(
        self, X: Sequences, *, allowed: OptionalLabels = None, per_token: bool = False
    ) -> Floats:
        """For each sequence, the entropy of its labellings in nats. `per_token` divides it by the length."""
        self._probabilistic()
        sequences = X if self._model.tokenizer is None else self._model.tokenize(X)
        return self._model.entropies(sequences, per_token=per_token, allowed=allowed)

    def tokenize(self, texts: Iterable[str]) -> list[list[str]]:
        """For a model of texts, the words that the methods above label. Each list has their `starts` and `ends`."""
        return SequenceList(self._model.tokenize(texts))

    def _features(self, X: Sequences) -> Sequences:
        return self._model.features(X if self._model.tokenizer is None else self._model.tokenize(X))

    def _probabilistic(self) -> ProbabilisticLabeller:
        labeller = self._model.labeller
        if not isinstance(labeller, ProbabilisticLabeller):
            raise AttributeError(f"A {labeller._kind} has no probabilities. predict_nbest gives its scores.")
        return labeller

    def __getstate__(self) -> tuple[bytes, str, Functions, int | None]:
        """The file itself, which every later version reads."""
        return self._source

    def __setstate__(self, source: tuple[bytes, str, Functions, int | None]) -> None:
        content, name, functions, n_jobs = self._source = source
        self._model = model_of_parts(read_either_format(content, name, functions)[0], name)
        for labeller in self._model.labeller, *self._model.decoding.inner:
            labeller.n_jobs = count_threads(n_jobs)

    def __repr__(self) -> str:
        kind = self._model.labeller._kind
        return f"<Predictor: {kind} with {len(self.classes_)} labels, from {self._source[1]}>"
