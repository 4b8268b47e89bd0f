"""What a matrix holds in place of its sparse rows, until someone needs those."""

from collections.abc import Callable
from typing import Any, Protocol

from .rows import Rows


class KeptTokens(Protocol):
    """Sequences of tokens, with the templates that make features of them.

    A parcel is a set of features that many tokens share. An extractor numbers the parcels that it meets.
    """

    @property
    def new_extractor(self) -> Callable[[], Any]:
        """The same object for all tokens that one extractor can read."""

    def rows(self) -> Rows:
        """The features of each token."""

    def parcels(self, extractor: Any, first: int, last: int) -> tuple[Rows, Rows]:
        """The parcels of each token of these sequences, and the features of those that are new."""
