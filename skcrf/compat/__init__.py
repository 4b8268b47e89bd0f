"""The interfaces of sklearn-crfsuite and python-crfsuite, on skcrf's learners.

``from skcrf import compat as sklearn_crfsuite`` or ``as pycrfsuite`` runs code written for either.
"""

from typing import TYPE_CHECKING

from .._utils.lazy import lazy_names

if TYPE_CHECKING:
    from . import metrics, scorers, trainer, utils
    from ._crf import CRF
    from ._items import ItemSequence
    from ._tagger import CRFSuiteError, Tagger
    from ._trainer import BaseTrainer, Trainer
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "CRF": "_crf",
            "BaseTrainer": "_trainer",
            "CRFSuiteError": "_tagger",
            "ItemSequence": "_items",
            "Tagger": "_tagger",
            "Trainer": "_trainer",
            "metrics": "metrics",
            "scorers": "scorers",
            "trainer": "trainer",
            "utils": "utils",
        },
    )

#: The release of CRFsuite whose files and defaults this module follows.
CRFSUITE_VERSION = "0.12.2"

__all__ = [
    "CRF",
    "CRFSUITE_VERSION",
    "BaseTrainer",
    "CRFSuiteError",
    "ItemSequence",
    "Tagger",
    "Trainer",
    "metrics",
    "scorers",
    "trainer",
    "utils",
]
