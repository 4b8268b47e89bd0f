"""Files of other sequence-labelling tools."""

from ._templates import read_templates

__all__ = ["read_templates"]
