"""What every layer needs: types, errors, checks on input, text, threads, memory and files."""

from .errors import PLACE, Explained, Hint, InputError, InputTypeError, ParameterError
from .files import atomic_write
from .foreign import as_native, is_foreign, is_sparse
from .memory import check_memory
from .pickles import pickled_in
from .pool import Pool
from .snapshots import on_snapshot, shallow_copy
from .text import as_html_code, describe, plural, printable, suggestion
from .threads import Threads, count_threads, cut_evenly, cut_range, threads_for_training
from .validation import (
    as_random_state,
    as_sequence,
    check_flags,
    check_number,
    check_option,
    check_same_lengths,
    check_sample_weight,
    is_missing,
    is_ordered_collection,
    iter_sequences,
)
