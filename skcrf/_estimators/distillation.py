"""Training a fast model on the answers of a slow one."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

from sklearn.base import clone
from tqdm import tqdm

from .._features.text.spans import read_annotated, read_span_lists
from .._features.text.tokenizers import read_texts
from .._utils import (
    Hint,
    InputError,
    InputTypeError,
    ParameterError,
    check_same_lengths,
    describe,
    iter_sequences,
)
from .extractor import SpanExtractor
from .wrappers import unwrapped

_BATCH_SIZE = 256


def distill(
    teacher: Any,
    student: Any,
    unlabelled: Iterable[Any],
    X: Any = None,
    y: Any = None,
    *,
    verbose: bool = False,
) -> Any:
    """Fit a clone of a fast model on what a slow one says of unlabelled data, and on the true labels.

    Parameters
    ----------
    teacher : object
        A fitted model, or anything whose `predict` takes a list of the student's inputs and answers in the form
        of the student's `y`. A span may also be a dict of a Hugging Face pipeline, with ``"entity_group"``.
    student : estimator, Pipeline or SpanExtractor
        It is not changed.
    unlabelled : iterable
        Texts if the student is a `SpanExtractor`, and otherwise sequences of tokens. They are read once, and
        the teacher gets a few hundred at a time.
    X, y : list, optional
        Labelled data, as the student's `fit` takes it. It is repeated to count for more: twice if the unlabelled
        data is 4 times as long, three times if 9, and so on.
    verbose : bool, default=False
        Show a progress bar while the teacher works.

    Returns
    -------
    estimator, Pipeline or SpanExtractor
        The fitted clone of `student`, which holds nothing of the teacher.
    """
    if not hasattr(teacher, "predict"):
        raise ParameterError(f"teacher must have a method predict, but is {describe(teacher)}.")
    if (X is None) != (y is None):
        raise ParameterError("Give both X and y, or neither.")
    student = clone(student)
    bare = unwrapped(student, fitted=False)
    reads_texts = isinstance(bare, SpanExtractor)
    if reads_texts and (bare.target_recall is not None or bare.threshold == "f1"):
        raise ParameterError(
            "The student would choose its threshold on the teacher's answers, which are not the truth.",
            hint=Hint(
                "Give it a number, chosen on labelled texts that neither model has learnt from.",
                "Give --threshold a number, and measure it with skcrf eval.",
            ),
        )
    # The true labels are checked first, since the teacher may take hours.
    if X is None:
        X, y = [], []
    elif reads_texts:
        X, y = read_annotated(X, y, partial=True)
    else:
        X, y = list(iter_sequences(X)), list(y)
        if len(X) != len(y):
            raise InputError(f"X has {len(X)} sequences, but y has {len(y)}.")
    if isinstance(unlabelled, (str, Mapping)) or hasattr(unlabelled, "columns"):
        raise InputTypeError(f"unlabelled must be a list or an iterator, not {describe(unlabelled)}.")
    if hasattr(unlabelled, "to_pylist"):
        unlabelled = unlabelled.to_pylist()
    stream = iter(tqdm(unlabelled, "Teaching", unit=" texts", disable=not verbose))
    inputs: list[Any] = []
    answers: list[Any] = []
    while batch := list(itertools.islice(stream, _BATCH_SIZE)):
        try:
            batch = read_texts(batch) if reads_texts else list(iter_sequences(batch))
            answers += _spans_in(batch, teacher) if reads_texts else _labels_of(batch, teacher)
        except InputError as error:
            raise error.restate(f"In the unlabelled data, counting from {len(inputs)}: ") from None
        inputs += batch
    size = sum(map(len, inputs))
    if not size:
        raise InputError("There is no unlabelled data for the teacher to label.")
    # Copies weigh as sample_weight would, and suit any student. Splits keep them in one fold.
    n_copies = max(1, round(math.sqrt(size / max(1, sum(map(len, X))))))
    return student.fit(X * n_copies + inputs, y * n_copies + answers)


def _labels_of(sequences: list[Any], teacher: Any) -> list[list[Any]]:
    labels = list(map(list, teacher.predict(sequences)))
    check_same_lengths(
        list(map(len, sequences)), list(map(len, labels)), ("the data", "the teacher's answer")
    )
    return labels


def _spans_in(texts: list[str], teacher: Any) -> list[Any]:
    found = [
        [
            {"type": span["entity_group"], **span}
            if isinstance(span, Mapping) and "entity_group" in span
            else span
            for span in spans
        ]
        for spans in teacher.predict(texts)
    ]
    return read_span_lists(found, texts, "the teacher's answer")
