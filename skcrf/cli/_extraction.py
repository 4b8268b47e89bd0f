"""Finding spans in raw texts, for `tag` and `eval`."""

import re
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from .._features.text.spans import TextSpan
from .._features.text.tokenizers import Tokenizer, Words
from .._utils import check_number
from ._batches import Item
from ._models import ModelFile
from ._team import Team
from ._token_style import StyleWatch

_BETWEEN_SPACES = re.compile(r"[^ \t\r\n]+")  # as --format text splits


def add_threshold_argument(group: Any) -> None:
    group.add_argument(
        "--threshold",
        type=float,
        metavar="P",
        help="in raw text, take every span that is at least this probable",
    )


class SpanFinder:
    """A model with the tokenizer and the threshold of the options."""

    def __init__(self, model: ModelFile, name: str, options: Namespace) -> None:
        if model.tokenizer and options.tokenizer not in (None, model.tokenizer):
            raise ValueError("The model keeps the tokenizer that it was trained with, so it takes no other.")
        if options.threshold is not None:
            check_number("--threshold", options.threshold, 0, 1)
            model.check_probabilities("So it takes no --threshold.")
        self.types = model.span_types()
        self._model, self._threshold = model, options.threshold
        self._tokenizer: Tokenizer = options.tokenizer or _BETWEEN_SPACES
        self._watch = None if model.tokenizer else StyleWatch(name, model.token_style())

    def find(
        self,
        batches: Iterable[tuple[int, list[Item]]],
        text_of: Callable[[Item], str],
        team: Team | None = None,
    ) -> Iterator[tuple[list[Item], list[list[TextSpan]]]]:
        """The items of each batch, and their spans."""
        task = partial(ModelFile.find_spans, tokenizer=self._tokenizer, threshold=self._threshold)
        for job in (team or Team(self._model)).jobs(task, batches, text_of):
            if self._watch:
                self._watch.see(Words(text, self._tokenizer) for text in job.inputs)
            yield job.items, job.result()
