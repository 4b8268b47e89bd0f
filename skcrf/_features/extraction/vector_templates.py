"""The templates that WordVectors bring, and their emission scores, computed once for each distinct word."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core import Columns, Vocabulary
from ..._utils import ParameterError, describe
from ..._utils.types import Floats
from ..language.syntax import Template
from ..vectors import WordVectors
from .plan import DEFAULT_COLUMNS, Plan, Recipe, as_strings, check_table

_NEIGHBOUR_FEATURES = 64
_MAX_CACHE_BYTES = 64 << 20


def with_vectors(recipe: Recipe, vectors: object) -> Recipe:
    """The recipe with each of the vectors among its tables, and with templates that read them."""
    if vectors is None:
        return recipe
    columns = as_strings("columns", recipe.columns) or DEFAULT_COLUMNS
    word = "word" if "word" in columns else columns[0]
    templates = list(as_strings("templates", recipe.templates))
    tables = {name: check_table(name, getattr(recipe, name)) for name in ("embeddings", "lexicons")}

    def add(kind: str, name: str, table: WordVectors, window: str) -> None:
        if name in tables[f"{kind}s"]:
            raise ParameterError(f"vectors= needs the name {name!r}, which {kind}s= has taken.")
        tables[f"{kind}s"][name] = table
        templates.append(f"{word}[{window}].{kind}({name})")

    for i, table in enumerate(vectors if isinstance(vectors, (list, tuple)) else [vectors]):
        if not isinstance(table, WordVectors):
            raise ParameterError(
                f"vectors must be WordVectors or a list of them, not {describe(table)}.",
                hint="Make them with WordVectors.from_pretrained(name) or WordVectors.from_texts(texts).",
            )
        add("embedding", f"vectors{i}", table, "0")
        add(
            "embedding",
            f"short_vectors{i}",
            table._cut_to(min(table.n_features, _NEIGHBOUR_FEATURES)),
            "-1,1",
        )
        if table._clusters.size:
            add("lexicon", f"clusters{i}", table, "-1..1")
    return recipe._replace(templates=templates, **tables)


def vectors_read_by(template: Template, plan: Plan) -> WordVectors | None:
    """The WordVectors in which a template looks up the first column as it is, if that is what it does."""
    (term, *_) = template.terms
    embedding = plan.embeddings.get(term.calls[0]) if term.column == 0 else None
    return embedding.table if embedding and isinstance(embedding.table, WordVectors) else None


class VectorScorer:
    """For a plan whose dense templates all read WordVectors. It caches words, and serves one thread at a time."""

    def __init__(self, plan: Plan, columns: Columns) -> None:
        self.templates: list[tuple[Any, Any, int]] = []  # each one's table, columns and offset
        for template in plan.state:
            if template.is_dense and (table := vectors_read_by(template, plan)):
                names = Vocabulary(f"{template.text}:{i}" for i in range(table.n_features))
                self.templates.append(
                    (table, (columns.names or names).find_all(names), template.terms[0].row)
                )
        self.reach = max(abs(row) for _, _, row in self.templates)
        self.weights: Floats | None = None

    def scores(self, sequences: Sequence[tuple[Any, ...]], weights: Floats) -> Floats:
        """The dense block of these sequences times the weights."""
        if weights is not self.weights or self.cache.nbytes > _MAX_CACHE_BYTES:
            self._restart(weights)
        words = [token if type(token) is str else token[0] for tokens in sequences for token in tokens]
        n_known = len(self.numbers)
        numbers = np.fromiter(map(self.numbers.__getitem__, words), np.intp, len(words))
        if n_new := len(self.numbers) - n_known:
            self._add(list(itertools.islice(reversed(self.numbers), n_new))[::-1], n_known + 1)
        margins = self.reach * np.arange(1, len(sequences) + 1)
        places = np.arange(len(words)) + np.repeat(margins, list(map(len, sequences)))
        padded = np.zeros(len(words) + self.reach * (len(sequences) + 1), dtype=np.intp)
        padded[places] = numbers
        scores = np.zeros((len(words), weights.shape[1]))
        for by_word, (_, _, row) in zip(self.cache, self.templates, strict=True):
            scores += by_word.take(padded[places + row], axis=0)
        return scores

    def _restart(self, weights: Floats) -> None:
        self.weights = weights
        self.by_label = [np.ascontiguousarray(weights[columns].T) for _, columns, _ in self.templates]
        self.numbers: dict[str, int] = defaultdict(itertools.count(1).__next__)  # 0 is for padding
        self.cache: Floats = np.zeros((len(self.templates), 1, weights.shape[1]))

    def _add(self, words: list[str], first: int) -> None:
        stop, vectors = first + len(words), {}
        if stop > self.cache.shape[1]:
            self.cache = np.pad(self.cache[:, :first], [(0, 0), (0, 2 * stop - first), (0, 0)])
        for by_word, by_label, (table, _, _) in zip(self.cache, self.by_label, self.templates, strict=True):
            if id(table._codes) not in vectors:
                vectors[id(table._codes)] = table._whole_vectors(words).astype(np.float64)
            # Unlike a matrix product, this rounds a word's scores in the same way whatever words come with it.
            by_word[first:stop] = np.einsum(
                "wf,lf->wl", vectors[id(table._codes)][:, : table.n_features], by_label
            )
