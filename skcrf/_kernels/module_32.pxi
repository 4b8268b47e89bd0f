# The kernels that are built in single precision too: those of a CRF's fit, and of the PyTorch layer.

include "skcrf/_kernels/vector.pxi"
include "skcrf/_inference.pyx"
include "skcrf/_kernels/training.pxi"
include "skcrf/_kernels/likelihood.pxi"
include "skcrf/_kernels/lane_steps.pxi"
include "skcrf/_kernels/lanes.pxi"
include "skcrf/_kernels/groups.pxi"
include "skcrf/_kernels/bundles.pxi"
include "skcrf/_kernels/optimiser.pxi"
include "skcrf/_kernels/online.pxi"
include "skcrf/_kernels/adagrad.pxi"
include "skcrf/_kernels/layer.pxi"
