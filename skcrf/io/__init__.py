"""Files of other sequence-labelling tools."""

from ._crfsuite import read_crfsuite, write_crfsuite
from ._templates import read_templates

__all__ = ["read_crfsuite", "read_templates", "write_crfsuite"]
