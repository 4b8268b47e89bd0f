"""Our threads are the only ones in a fit: BLAS's own would compete with them and with joblib's workers."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache

from threadpoolctl import ThreadpoolController


def one_blas_thread(is_needed: bool) -> AbstractContextManager[object]:
    return _controller().limit(limits=1, user_api="blas") if is_needed else nullcontext()


@cache
def _controller() -> ThreadpoolController:
    """Finding the libraries takes as long as a small fit. NumPy's is loaded by now."""
    return ThreadpoolController()
