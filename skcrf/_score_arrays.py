"""Users' plain score arrays, checked and turned into Chains."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._chains import Chains, Scorer, matrix_of_scores
from ._rows import offsets_of, place_of
from ._threads import count_threads
from ._validation import check_same_lengths, describe

Floats = NDArray[np.float64]


class Batch(NamedTuple):
    chains: Chains
    is_single: bool  # the user gave one sequence, not a list of one

    def answer(self, results: Iterable[Any]) -> Any:
        """A result per sequence, in the form in which the sequences came."""
        return next(iter(results)) if self.is_single else list(results)


def read_batch(
    scores: Any, transitions: Any, start: Any, end: Any, mask: Any, lengths: Any, n_jobs: int | None
) -> Batch:
    scorer = _read_moves(transitions, start, end)
    is_single = _is_single(scores)
    if is_single and lengths is not None:
        raise ValueError("lengths goes with a padded batch, of shape (n_sequences, n_tokens, n_labels).")
    tables = _read_tables("scores", scores, is_single, scorer.n_labels)
    kept = _read_lengths(lengths, tables)
    offsets = offsets_of(kept)
    flat = _join(tables, kept, np.zeros((0, scorer.n_labels)))
    if not (flat < np.inf).all():
        token, label = np.argwhere(~(flat < np.inf))[0]
        raise ValueError(
            f"scores must be finite or -inf, but is {flat[token, label]} at {place_of(token, offsets)}, "
            f"label {label}."
        )
    if mask is not None:
        masks = _read_masks(mask, is_single, tables, scorer.n_labels)
        flat[_join(masks, kept, flat[:0]) == 0] = -np.inf
    return Batch(Chains(scorer, matrix_of_scores(flat, offsets), None, count_threads(n_jobs)), is_single)


def _numbers(name: str, values: Any) -> NDArray[Any]:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must be an array, but its rows differ in length.") from error
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be an array of real numbers, not {describe(values)}.")
    return array


def _read_moves(transitions: Any, start: Any, end: Any) -> Scorer:
    shape = _numbers("transitions", transitions).shape
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise ValueError(f"transitions must have the shape (n_labels, n_labels), not {shape}.")
    return Scorer(
        _read_move("transitions", transitions, shape),
        _read_move("start", start, shape[:1]),
        _read_move("end", end, shape[:1]),
    )


def _read_move(name: str, values: Any, shape: tuple[int, ...]) -> Floats:
    array = np.zeros(shape) if values is None else _numbers(name, values)
    if array.dtype == bool:
        raise TypeError(f"{name} must hold scores, not True and False. A forbidden move scores -inf.")
    if array.shape != shape:
        raise ValueError(f"{name} must have the shape {shape}, with a score per label, not {array.shape}.")
    for cell in np.argwhere(~(array < np.inf))[:1].tolist():
        raise ValueError(f"{name} must be finite or -inf, but {name}{cell} is {array[tuple(cell)]}.")
    return array.astype(np.float64)


def _is_single(scores: Any) -> bool:
    if isinstance(scores, (list, tuple)):
        first = next((item for item in scores if _numbers("Each item of scores", item).size), None)
        return first is not None and np.ndim(first) < 2
    array = np.asarray(scores)
    if array.dtype == object and array.ndim == 1:
        return False
    if _numbers("scores", scores).ndim not in (2, 3):
        raise ValueError(
            "scores must have the shape (n_tokens, n_labels) or (n_sequences, n_tokens, n_labels), "
            f"not {array.shape}."
        )
    return array.ndim == 2


def _read_tables(name: str, values: Any, is_single: bool, n_labels: int) -> list[NDArray[Any]]:
    tables = []
    for index, item in enumerate([values] if is_single else values):
        place = name if is_single else f"{name}[{index}]"
        table = _numbers(place, item)
        table = table.reshape(0, n_labels) if table.shape == (0,) else table
        if table.shape[1:] != (n_labels,):
            advice = " To leave out padding, pass lengths." if name == "mask" else ""
            raise ValueError(
                f"{place} must have the shape (n_tokens, {n_labels}), as transitions has {n_labels} labels, "
                f"not {table.shape}.{advice}"
            )
        tables.append(table)
    return tables


def _read_lengths(lengths: Any, tables: list[NDArray[Any]]) -> NDArray[np.int64]:
    whole = np.array([len(table) for table in tables], dtype=np.int64)
    if lengths is None:
        return whole
    given = np.asarray(lengths)
    if given.shape != whole.shape or (given.size and given.dtype.kind not in "iu"):
        raise ValueError(
            f"lengths must hold an integer per sequence ({len(whole)}), not {describe(lengths)}."
        )
    for index in np.flatnonzero((given < 0) | (given > whole))[:1]:
        raise ValueError(f"lengths[{index}] must be from 0 to {whole[index]}, not {given[index]}.")
    return given.astype(np.int64)


def _read_masks(mask: Any, is_single: bool, tables: list[NDArray[Any]], n_labels: int) -> list[NDArray[Any]]:
    if not np.iterable(mask):
        raise TypeError(f"mask must have the shape of scores, but is {describe(mask)}.")
    masks = _read_tables("mask", mask, is_single, n_labels)
    check_same_lengths([len(table) for table in tables], [len(part) for part in masks], ("scores", "mask"))
    if any(part.size and part.dtype != bool for part in masks):
        # An additive mask has 0 where a mask of ones and zeros has 1, so numbers would be ambiguous.
        raise TypeError("mask must be boolean: True where a label is allowed.")
    return masks


def _join(tables: list[NDArray[Any]], lengths: NDArray[np.int64], empty: Floats) -> Floats:
    """A new array of all the rows that are not padding."""
    rows = [table[:length] for table, length in zip(tables, lengths.tolist(), strict=True)]
    return np.ascontiguousarray(np.concatenate([empty, *rows]), dtype=np.float64)
