"""Sequences of tokens as a matrix: its sparse rows, what its columns mean, and their names."""

import sys

from .columns import Columns, JoinedColumns
from .kept_tokens import KeptTokens
from .matching import ColumnMatcher
from .matrix import SequenceMatrix
from .rows import Rows, locate, offsets_of, positions_in_runs, runs_of, split, split_records, take_runs
from .space import FeatureSpace
from .vocabulary import Vocabulary, vocabulary_from_arrays

vocabulary_from_arrays.__module__ = __name__  # see pickled_in
# The pickles of version 0.1 look for these names in three modules of their own.
sys.modules.update(dict.fromkeys(["skcrf._rows", "skcrf._space", "skcrf._vocabulary"], sys.modules[__name__]))
