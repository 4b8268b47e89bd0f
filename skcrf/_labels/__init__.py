"""Labels: reading them, numbering them, and the spans that they mark."""

from .labels import Labels, SequenceList, Targets, accuracy_of, as_builtin
from .reading import RawLabels, fill_none_sequences, is_open, read_aligned
from .schemes import (
    CONSTRAINT_SCHEMES,
    SCHEMES,
    ParsedTags,
    continuation_table,
    forbidden_moves,
    parse_tag,
    parse_tags,
)
from .spans import Spans, find_spans, tags_of
