"""Reading and writing labelled sequences, a small built-in sample, and public corpora."""

from typing import TYPE_CHECKING

from .._utils.lazy import lazy_names

if TYPE_CHECKING:
    from ._conll import iter_conll, read_conll, write_conll
    from ._conllu import iter_conllu, read_conllu, write_conllu
    from ._fetch import fetch_conll2000, fetch_conll2002, fetch_ewt, fetch_twpos
    from ._frames import from_frame, to_frame
    from ._jsonl import iter_jsonl, read_jsonl, write_jsonl
    from ._sample import load_sample
    from ._sentence_lines import read_parallel, read_tagged
    from ._spans import read_spans, sample_annotations, write_spans
    from ._table import read_table
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "iter_conll": "_conll",
            "read_conll": "_conll",
            "write_conll": "_conll",
            "iter_conllu": "_conllu",
            "read_conllu": "_conllu",
            "write_conllu": "_conllu",
            "fetch_conll2000": "_fetch",
            "fetch_conll2002": "_fetch",
            "fetch_ewt": "_fetch",
            "fetch_twpos": "_fetch",
            "from_frame": "_frames",
            "to_frame": "_frames",
            "iter_jsonl": "_jsonl",
            "read_jsonl": "_jsonl",
            "write_jsonl": "_jsonl",
            "load_sample": "_sample",
            "read_parallel": "_sentence_lines",
            "read_tagged": "_sentence_lines",
            "read_spans": "_spans",
            "sample_annotations": "_spans",
            "write_spans": "_spans",
            "read_table": "_table",
        },
    )

__all__ = [
    "fetch_conll2000",
    "fetch_conll2002",
    "fetch_ewt",
    "fetch_twpos",
    "from_frame",
    "iter_conll",
    "iter_conllu",
    "iter_jsonl",
    "load_sample",
    "read_conll",
    "read_conllu",
    "read_jsonl",
    "read_parallel",
    "read_spans",
    "read_table",
    "read_tagged",
    "sample_annotations",
    "to_frame",
    "write_conll",
    "write_conllu",
    "write_jsonl",
    "write_spans",
]
