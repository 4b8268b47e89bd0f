"""A fitted chain: its weights and constraints, and inference with them."""

from collections import namedtuple

from .chain import ChainModel, read_only
from .constraints import barriers_for, check_obeyed
from .decoding_weights import DecodingWeights, padded_cells
from .editing import NewWeights, with_edge_weights, with_state_weights, with_transition_weights
from .lattices import MOST_PATHS, Lattices
from .score_arrays import read_scores
from .transitions import Transitions
from .weights import ChainWeights, Relabelling

# What the pickles of version 0.1 call the tuple that ChainModel.__setstate__ takes.
Weights = namedtuple("Weights", "state dense edge transitions start end")
