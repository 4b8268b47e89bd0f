"""What a TransformerVectorizer has learnt, as plain values. The network itself is only named."""

from typing import Any

import numpy as np

from .._utils import check_number, check_option
from ..encoders import TransformerVectorizer
from ..encoders._settings import POOLINGS, Reading, Signature

# These belong to one machine, and a file should not decide where its reader writes.
LOCAL_PARAMETERS = ("device", "cache_dir", "cache_size")


def fitted_values(model: TransformerVectorizer) -> dict[str, Any]:
    names = "model", "revision", "layers", "pooling", "window", "mean", "factor"
    signature = Signature(*model._signature)
    values = {name: getattr(model, f"{name}_") for name in names}
    return values | {"vocabulary": signature.vocabulary, "probe": signature.states}


def set_fitted_values(model: TransformerVectorizer, values: dict[str, Any]) -> None:
    """This loads no network: the first call of `transform` does, and checks it."""
    name, revision, vocabulary, layers = (
        values[key] for key in ("model", "revision", "vocabulary", "layers")
    )
    if not (isinstance(name, str) and isinstance(vocabulary, str) and isinstance(revision, str | None)):
        raise ValueError("an encoder has no proper name")
    for layer in layers:
        check_number("an encoder's layer", layer, 0, integer=True)
    check_option("an encoder's pooling", values["pooling"], POOLINGS)
    check_number("an encoder's window", values["window"], 1, integer=True)
    mean, factor, probe = vectors = values["mean"], values["factor"], values["probe"]
    is_sound = all(
        vector.dtype == np.float32 and vector.shape == (mean.size,) and np.isfinite(vector).all()
        for vector in vectors
    )
    if not (is_sound and layers and mean.size and mean.size % len(layers) == 0):
        raise ValueError("an encoder's scaling does not fit its layers")
    reading = Reading(tuple(layers), values["pooling"], values["window"])
    model._set_fitted(name, revision, reading, Signature(vocabulary, probe), mean, factor)
