"""Train and predict on a Dask cluster. Fitting needs ``pip install "dask[distributed]"``."""

from ._estimators.dask import DaskCRF

__all__ = ["DaskCRF"]
