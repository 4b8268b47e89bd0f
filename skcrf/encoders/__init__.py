"""A pretrained encoder's states as features. Fitting and transforming need ``pip install "skcrf[encoders]"``."""

from ._cache import clear_cache
from ._vectorizer import TransformerVectorizer

__all__ = ["TransformerVectorizer", "clear_cache"]
