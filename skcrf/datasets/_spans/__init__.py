"""Annotation files that mark spans by their offsets in raw text."""

from .reading import read_spans, sample_annotations
from .writing import write_spans

__all__ = ["read_spans", "sample_annotations", "write_spans"]
