"""Files of other sequence-labelling tools."""

from typing import TYPE_CHECKING

from .._utils.lazy import lazy_names

if TYPE_CHECKING:
    from ._crfsuite import read_crfsuite, write_crfsuite
    from ._templates import read_templates
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "read_crfsuite": "_crfsuite",
            "read_templates": "_templates",
            "write_crfsuite": "_crfsuite",
        },
    )

__all__ = ["read_crfsuite", "read_templates", "write_crfsuite"]
