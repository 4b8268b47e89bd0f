"""The sample that ships with the package."""

from importlib.resources import files

from .._utils import check_option
from ._conll import read_conll
from ._reading import Dataset

_LABEL_COLUMNS = {"ner": 2, "pos": 1}


def load_sample(task: str = "ner") -> Dataset:
    """About 300 short English sentences, for examples and first trials. Needs no network.

    The sentences were written by a language model and are model-labelled. Scores on them say nothing
    about real text.

    Parameters
    ----------
    task : {"ner", "pos"}, default="ner"
        BIO tags of people, places and organisations (PER, LOC, ORG), or universal parts of speech.

    Returns
    -------
    X : list of lists of str
        The words.
    y : list of lists of str
        Their labels.
    """
    check_option("task", task, _LABEL_COLUMNS)
    with files("skcrf.datasets").joinpath("sample.conll").open("rb") as file:
        return read_conll(file, label=_LABEL_COLUMNS[task], columns=[0])
