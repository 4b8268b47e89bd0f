"""Telling comments and markup in a column file from tokens such as ``#``, ``#tag`` and ``<3``."""

import re
from collections.abc import Sequence

from .._core import is_span_tag
from ._conllu_fields import FIELDS, RANGE_OR_EMPTY_NODE

_METADATA = re.compile(r"# ?[\w.:-]+( \w+)? = |# \w+: \S|# id \S\S|# new(doc|par)\b|#(begin|end) document\b")
_MARKUP = re.compile(r"</?[A-Za-z?!][^<>\t]*>\s*")
_END_OF_SEQUENCE = re.compile(r"</(s|p|doc|text|sentence)>\s*", re.IGNORECASE)


def is_metadata(line: str) -> bool:
    """Whether it is a comment wherever it stands, as ``# sent_id = 1`` is."""
    return _METADATA.match(line) is not None


def is_markup(line: str) -> bool:
    return _MARKUP.fullmatch(line) is not None


def closes_sequence(line: str) -> bool:
    return _END_OF_SEQUENCE.fullmatch(line) is not None


def is_conllu_extra(row: Sequence[str]) -> bool:
    """Whether it is a range or an empty node of CoNLL-U."""
    return len(row) == len(FIELDS) and RANGE_OR_EMPTY_NODE.fullmatch(row[0]) is not None


def is_remark(line: str, row: Sequence[str] | None, tag_column: int | None) -> bool:
    """Whether a line that starts with "#", above a sequence, is a comment.

    `row` is None unless the line has the file's columns. `tag_column` is one that holds span tags.
    """
    if row is not None:
        is_lone_hash = row[0] == "#" or row[0].startswith("# ")
        return is_lone_hash and tag_column is not None and not is_span_tag(row[tag_column])
    # A hashtag without its label, or a token and its tag with the wrong separator, is a mistake to report.
    first, *others = line.split()
    return not is_span_tag(others[-1]) if others else first.startswith("###") or not first.strip("#-=*")
