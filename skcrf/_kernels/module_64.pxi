# All kernels, in double precision. setup.py builds each module once per instruction set.

include "skcrf/_kernels/module_32.pxi"
include "skcrf/_kernels/paths.pxi"
include "skcrf/_kernels/state_scores.pxi"
include "skcrf/_kernels/decoding.pxi"
include "skcrf/_kernels/posterior.pxi"
include "skcrf/_kernels/expectation.pxi"
include "skcrf/_kernels/corrections.pxi"
include "skcrf/_kernels/frank_wolfe.pxi"
