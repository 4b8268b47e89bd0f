"""Reading and writing labelled sequences, a small built-in sample, and public corpora."""

from typing import TYPE_CHECKING

from .._utils.lazy import import_lazily

if TYPE_CHECKING:
    from ._conll import iter_conll as iter_conll, read_conll as read_conll, write_conll as write_conll
    from ._conllu import iter_conllu as iter_conllu, read_conllu as read_conllu, write_conllu as write_conllu
    from ._corpora import (
        fetch_conll2000 as fetch_conll2000,
        fetch_conll2002 as fetch_conll2002,
        fetch_ewt as fetch_ewt,
        fetch_twpos as fetch_twpos,
        load_sample as load_sample,
        sample_annotations as sample_annotations,
    )
    from ._frames import from_frame as from_frame, to_frame as to_frame
    from ._jsonl import iter_jsonl as iter_jsonl, read_jsonl as read_jsonl, write_jsonl as write_jsonl
    from ._sentence_lines import read_parallel as read_parallel, read_tagged as read_tagged
    from ._spans import read_spans as read_spans, write_spans as write_spans
    from ._table import read_table as read_table

import_lazily(
    __name__,
    {
        "._conll": "iter_conll read_conll write_conll",
        "._conllu": "iter_conllu read_conllu write_conllu",
        "._corpora": "fetch_conll2000 fetch_conll2002 fetch_ewt fetch_twpos load_sample sample_annotations",
        "._frames": "from_frame to_frame",
        "._jsonl": "iter_jsonl read_jsonl write_jsonl",
        "._sentence_lines": "read_parallel read_tagged",
        "._spans": "read_spans write_spans",
        "._table": "read_table",
    },
)
