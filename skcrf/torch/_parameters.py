"""The first values of the layer's parameters, also where a loader builds the model without values."""

from typing import Any

import torch
from torch import Tensor, nn


def draw(tensor: Tensor) -> Tensor:
    """Not through nn.init, which loaders switch off."""
    with torch.no_grad():
        return tensor.uniform_(-0.1, 0.1)


class MetaParameter(nn.Parameter):
    """A parameter on the meta device, for which `torch.empty_like` gives drawn values and not raw memory.

    That is how `to_empty` and `from_pretrained` make what a checkpoint lacks, and the latter then initialises
    only the kinds of layer that it knows. Values that are loaded never pass through here.
    """

    def __new__(cls, data: Tensor, requires_grad: bool = True) -> Any:
        # Loaders give a new value the class of the old one.
        return nn.Parameter.__new__(cls if data.is_meta else nn.Parameter, data.data, requires_grad)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = nn.Parameter.__torch_function__(func, types, args, kwargs or {})
        if func is Tensor.detach:  # as in a state dict
            return cls(result, requires_grad=False)
        return draw(result) if func is torch.empty_like else result
