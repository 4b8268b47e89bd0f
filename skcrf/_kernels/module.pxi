# One kernel module. setup.py builds it for each instruction set, in single and double precision.

include "skcrf/_kernels/vector.pxi"
include "skcrf/_inference.pyx"
include "skcrf/_kernels/paths.pxi"
include "skcrf/_kernels/decoding.pxi"
include "skcrf/_kernels/training.pxi"
include "skcrf/_kernels/likelihood.pxi"
include "skcrf/_kernels/optimiser.pxi"
include "skcrf/_kernels/expectation.pxi"
include "skcrf/_kernels/online.pxi"
include "skcrf/_kernels/corrections.pxi"
include "skcrf/_kernels/frank_wolfe.pxi"
include "skcrf/_kernels/adagrad.pxi"
