"""Train and predict on a Dask cluster. Fitting needs ``pip install "dask[distributed]"``."""

from ._distributed.estimator import DaskCRF

__all__ = ["DaskCRF"]
