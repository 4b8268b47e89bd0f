"""A pretrained encoder's states as features. Fitting and transforming need PyTorch and transformers."""

from ._states import clear_cache
from ._vectorizer import TransformerVectorizer

__all__ = ["TransformerVectorizer", "clear_cache"]
