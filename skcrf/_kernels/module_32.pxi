# The kernels that are built in single precision too: those of a fit by L-BFGS.

include "skcrf/_kernels/vector.pxi"
include "skcrf/_inference.pyx"
include "skcrf/_kernels/training.pxi"
include "skcrf/_kernels/likelihood.pxi"
include "skcrf/_kernels/optimiser.pxi"
