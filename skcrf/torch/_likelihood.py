"""The log-likelihood as a step of autograd, and as an operator that torch.compile keeps whole in its graph.

The kernel finds the gradients along with the value. They leave as further outputs, so that the backward pass
only scales them.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._labels import Labels
from .._model import Transitions
from ._batch import Batch, check_possible
from ._input import by_sequence, read_mask, read_moves, to_array


def log_likelihood(*arguments: Any) -> tuple[Tensor, Tensor]:
    """The values and the number of tokens, for the arguments of `_compute`."""
    # An operator's dispatch would be a third of the time of a small batch.
    step = _OPERATOR if torch.compiler.is_compiling() else _EagerStep.apply
    values, _, _, n_tokens = step(*arguments)
    return values, n_tokens


def _compute(
    emissions: Tensor,
    transitions: Tensor,
    start: Tensor,
    end: Tensor,
    barriers: Tensor,
    tags: Tensor,
    mask: Tensor | None,
    ignore_index: int,
    batch_first: bool,
    summed: bool,
    names: str,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The log-likelihoods, their gradients by the emissions and by the moves, and the number of tokens.

    If `summed`, one value and one table of moves stand for the batch. The labels' `names`, for messages, are
    joined by NUL, since an operator takes no list of strings.
    """
    scores, labels = (by_sequence(to_array(tensor), batch_first) for tensor in (emissions, tags))
    marks = read_mask(mask, scores.shape[:2], batch_first)
    if labels.ndim == 2:
        labels = labels.astype(np.int64, copy=False)
        marks = marks & (labels != ignore_index)
    moves = read_moves(transitions, start, end, barriers)
    totals, by_emission, by_move = Batch(scores, marks, moves).log_likelihoods(labels, summed)
    if not np.isfinite(totals).all():
        known = Labels(names.split("\0")[: scores.shape[2]])
        check_possible(labels, marks, Transitions(barriers.numpy()), known)

    def like_emissions(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(emissions.dtype).contiguous().to(emissions.device)

    with np.errstate(invalid="ignore"):
        values = totals.sum(keepdims=True) if summed else totals
    return (
        like_emissions(values),
        like_emissions(by_sequence(by_emission, batch_first)),
        like_emissions(by_move),
        torch.tensor(max(np.count_nonzero(marks), 1), dtype=torch.int64, device=emissions.device),
    )


def _shapes(emissions: Tensor, *arguments: Any) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    *_, batch_first, summed, _ = arguments
    n_values, n_labels = 1 if summed else emissions.size(0 if batch_first else 1), emissions.size(2)
    return (
        emissions.new_empty(n_values),
        emissions.new_empty(emissions.shape),
        emissions.new_empty(n_values, n_labels + 2, n_labels),
        emissions.new_empty((), dtype=torch.int64),
    )


def _keep_gradients(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    *_, ctx.batch_first, _, _ = inputs
    ctx.save_for_backward(*output[1:3])
    ctx.set_materialize_grads(False)


def _backward(
    ctx: Any, upstream: Tensor | None, *through_gradients: Tensor | None
) -> tuple[Tensor | None, ...]:
    if any(gradient is not None for gradient in through_gradients[:2]):
        raise NotImplementedError("skcrf.torch.CRF has no second derivative.")
    if upstream is None:
        return (None,) * 11
    by_emission, by_move = ctx.saved_tensors
    # Not a matrix product, which autocast would round to half precision.
    moves = (by_move * upstream.reshape(-1, 1, 1)).sum(dim=0)
    by_emission = by_emission * upstream.reshape((-1, 1, 1) if ctx.batch_first else (1, -1, 1))
    return by_emission, moves[:-2], moves[-2], moves[-1], *(None,) * 7


class _EagerStep(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, ...]:
        output = _compute(*inputs)
        _keep_gradients(ctx, inputs, output)
        return output

    backward = staticmethod(_backward)


_OPERATOR = torch.library.custom_op("skcrf::log_likelihood", _compute, mutates_args=())
_OPERATOR.register_fake(_shapes)
_OPERATOR.register_autograd(_backward, setup_context=_keep_gradients)
