"""Labels: reading them, numbering them, and the spans that they mark."""

from .labels import Labels, SequenceList, Targets, accuracy_of, as_builtin
from .reading import RawLabels, fill_none_sequences, is_open, read_aligned
from .schemes import (
    CONSTRAINT_SCHEMES,
    SCHEMES,
    ParsedTags,
    are_span_tags,
    continuation_table,
    forbidden_moves,
    is_span_tag,
    may_share_a_span,
    parse_tag,
    parse_tags,
    scheme_name,
)
from .spans import Spans, find_spans, tags_of
