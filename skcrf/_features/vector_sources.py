"""Where word vectors come from: unlabelled text, a Hugging Face model, or a text file."""

import gzip
import itertools
import json
import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._utils import InputError, InputTypeError, describe
from .._utils.types import FilePath, Int64s
from .text.tokenizers import Tokenizer, check_tokenizer, split_text

_MAX_LEARNT_WORDS = 100_000
_MAX_CONTEXT_WORDS = 10_000
_OFFSETS = (-2, -1, 1, 2)
_N_COMPONENTS = 128
_N_CLUSTERS = (50, 200, 800)
_CHUNK_WORDS = 4_000_000
_MAX_FILE_WORDS = 200_000
_EMBEDDING_NAMES = ("word_embeddings.weight", "wte.weight", "embed_tokens.weight", "shared.weight")


class Table(NamedTuple):
    """A row for each piece. A piece is UTF-8, after a space if it starts a word."""

    pieces: list[bytes]
    matrix: NDArray[np.float32]
    clusters: NDArray[Any] | None = None
    lowers: bool = False
    strips_accents: bool = False
    has_pieces: bool = False  # if so, row 0 is for unknown characters; if not, each piece is a whole word


def learn_table(texts: Iterable[Any], tokenizer: Tokenizer, verbose: bool) -> Table:
    """The singular vectors of the words' scaled counts of their neighbours, and clusters of those vectors."""
    from sklearn.cluster import KMeans
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd
    from threadpoolctl import threadpool_limits
    from tqdm import tqdm

    words, counts, ids = _number_words(
        tqdm(_checked(texts), "Reading", unit=" texts", disable=not verbose), tokenizer
    )
    neighbours = _scaled_counts(ids, len(words), verbose)
    if not neighbours.nnz:
        raise InputError("The texts are too short to learn word vectors from.")
    # On one thread the sums have a fixed order, so the result repeats exactly.
    with (
        threadpool_limits(1),
        tqdm(total=1 + len(_N_CLUSTERS), desc="Clustering", disable=not verbose) as bar,
    ):
        left, values, _ = randomized_svd(neighbours, min(_N_COMPONENTS, len(words)), n_iter=4, random_state=0)
        matrix, clusters = normalize(left * np.sqrt(values)), []
        bar.update()
        n_distinct = len(np.unique(matrix.round(2), axis=0))
        for n_clusters in _N_CLUSTERS:
            if 4 * n_clusters <= n_distinct:
                k_means = KMeans(n_clusters, init="random", n_init=1, max_iter=20, random_state=0)
                clusters.append(k_means.fit_predict(matrix, sample_weight=np.sqrt(counts)))
            bar.update()
    pieces = [f" {word}".encode("utf-8", "surrogatepass") for word in words]
    return Table(pieces, matrix, np.column_stack(clusters) if clusters else None, lowers=True)


def _checked(texts: Any) -> Iterable[Any]:
    if (
        isinstance(texts, (str, bytes, Mapping))
        or hasattr(texts, "columns")
        or not isinstance(texts, Iterable)
    ):
        raise InputTypeError(
            f"texts must be a list or an iterator of texts, not {describe(texts)}.",
            hint="An open file is one.",
        )
    return texts.to_pylist() if hasattr(texts, "to_pylist") else texts


def _number_words(texts: Iterable[Any], tokenizer: Tokenizer) -> tuple[list[str], Int64s, NDArray[np.intc]]:
    """The commonest words, their counts, and the texts as their ranks. Rarer words and ends of texts rank last."""
    check_tokenizer(tokenizer)
    numbers: dict[str | None, int] = defaultdict(itertools.count().__next__)
    stream, margin = array("i"), [numbers[None]] * max(_OFFSETS)
    for record, text in enumerate(texts):
        tokens = split_text(str(text), tokenizer)[1::2] if isinstance(text, str) else text
        try:
            stream.extend(map(numbers.__getitem__, map(str.lower, tokens)))
        except TypeError:
            raise InputTypeError(
                f"Record {record} is {describe(text)}, not a text or a list of strings."
            ) from None
        stream.extend(margin)
    ids, counts = np.frombuffer(stream, dtype=np.intc), np.zeros(len(numbers), dtype=np.int64)
    chunks = np.array_split(ids, len(ids) // _CHUNK_WORDS + 1)
    for chunk in chunks:
        counts += np.bincount(chunk, minlength=len(counts))
    counts[0] = 0
    kept = np.argsort(-counts, kind="stable")[: min(_MAX_LEARNT_WORDS, np.count_nonzero(counts > 1))]
    ranks = np.full(len(counts), len(kept), dtype=np.intc)
    ranks[kept] = np.arange(len(kept))
    for chunk in chunks:
        chunk[:] = ranks[chunk]
    spellings: list[Any] = list(numbers)
    return [spellings[number] for number in kept], counts[kept], ids


def _scaled_counts(ids: NDArray[np.intc], n_words: int, verbose: bool) -> Any:
    """A sparse row for each word, with a column for each common word at each offset."""
    from scipy import sparse
    from tqdm import tqdm

    n_contexts, blocks = min(n_words, _MAX_CONTEXT_WORDS), []
    if not n_words:
        return sparse.csr_matrix((1, 1))
    for offset in tqdm(_OFFSETS, "Counting", disable=not verbose):
        counts = sparse.csr_matrix((n_words, n_contexts), dtype=np.float32)
        words, contexts = (ids[:-offset], ids[offset:]) if offset > 0 else (ids[-offset:], ids[:offset])
        for start in range(0, len(words), _CHUNK_WORDS):
            rows, columns = words[start : start + _CHUNK_WORDS], contexts[start : start + _CHUNK_WORDS]
            known = (rows < n_words) & (columns < n_contexts)
            ones = np.ones(known.sum(), dtype=np.float32)
            counts += sparse.csr_matrix((ones, (rows[known], columns[known])), counts.shape)
        # Correspondence analysis of the roots of the counts tags better than mutual information does. The power
        # keeps rare neighbours from looking too informative (Levy, Goldberg and Dagan, 2015).
        roots = counts.sqrt()
        of_word, of_context = roots.sum(axis=1).A1, roots.sum(axis=0).A1 ** 0.75
        roots.data /= np.sqrt(
            of_word.repeat(np.diff(roots.indptr)) * of_context[roots.indices] / of_context.sum()
        )
        blocks.append(roots)
    return sparse.hstack(blocks, format="csr")


def read_pretrained(name: FilePath, revision: str | None) -> Table:
    path = Path(name).expanduser()
    if path.is_file():
        table = _read_text_file(path)
    elif not path.is_dir() and (not isinstance(name, str) or path.suffix in (".txt", ".vec", ".gz")):
        raise FileNotFoundError(f"There is no file or folder {str(path)!r}.")
    else:
        table = _read_model(str(name), path if path.is_dir() else None, revision)
    if not np.isfinite(table.matrix).all():
        raise InputError(f"{str(name)!r} has vectors that are not finite.")
    return table


def _read_text_file(path: Path) -> Table:
    rows: dict[bytes, NDArray[np.float32]] = {}
    width = 0
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        for number, line in enumerate(file, 1):
            fields = line.removeprefix(b"\xef\xbb\xbf").split()
            if (
                number == 1 and len(fields) == 2 and b"".join(fields).isdigit()
            ):  # the counts of rows and columns
                width = int(fields[1])
            elif fields:
                width = width or len(fields) - 1
                try:
                    vector = np.array(fields[-width:], dtype=np.float32).reshape(width)
                except ValueError:
                    raise InputError(
                        f"Line {number} of {str(path)!r} is not a word and {width or 'some'} numbers.",
                        hint="Use the text format of word2vec, GloVe or fastText (.vec), not a binary one.",
                    ) from None
                rows.setdefault(
                    b" " + b" ".join(fields[:-width]), vector
                )  # some of GloVe's words hold spaces
                if len(rows) == _MAX_FILE_WORDS:
                    break
    if not rows:
        raise InputError(f"{str(path)!r} holds no vectors.")
    return Table(list(rows), np.array(list(rows.values())))


def _read_model(name: str, folder: Path | None, revision: str | None) -> Table:
    try:
        import huggingface_hub
        import safetensors  # noqa: F401
        import tokenizers
    except ImportError as error:
        raise ImportError(
            "A Hugging Face model needs three small libraries: pip install tokenizers safetensors huggingface_hub"
        ) from error

    def fetch(file: str) -> str:
        return (
            str(folder / file) if folder else huggingface_hub.hf_hub_download(name, file, revision=revision)
        )

    description = Path(fetch("tokenizer.json")).read_text(encoding="utf-8")
    tokenizer, settings = tokenizers.Tokenizer.from_str(description), json.loads(description)
    matrix = _read_embeddings(name, fetch)
    model = settings["model"]
    unknown = model.get("unk_id") or tokenizer.token_to_id(model.get("unk_token") or "<unk>") or 0
    special = {token["id"] for token in settings["added_tokens"] if token["special"]}
    rows, spell = {b"": unknown}, _speller(settings, name)
    for piece, row in sorted(tokenizer.get_vocab(with_added_tokens=False).items(), key=lambda item: item[1]):
        if row not in special:
            rows.setdefault(spell(piece), row)
    if max(rows.values()) >= len(matrix):
        raise InputError(f"The tokenizer of {name!r} has more pieces than its model has embeddings.")
    sample = tokenizer.normalizer.normalize_str("É") if tokenizer.normalizer else "É"
    matrix = matrix[list(rows.values())].astype(np.float32, copy=False)
    return Table(list(rows), matrix, None, sample.islower(), sample[-1:] in "eE", has_pieces=True)


def _read_embeddings(name: str, fetch: Callable[[str], str]) -> NDArray[Any]:
    """Of a checkpoint in shards, only the one with the input embeddings is fetched."""
    from huggingface_hub.errors import EntryNotFoundError
    from safetensors import safe_open

    try:
        checkpoint = safe_open(path := fetch("model.safetensors"), "np")
    except (FileNotFoundError, EntryNotFoundError) as error:
        try:
            shards = json.loads(Path(fetch("model.safetensors.index.json")).read_bytes())["weight_map"]
        except (FileNotFoundError, EntryNotFoundError):
            raise InputError(f"{name!r} has no model.safetensors, whole or in shards.") from error
        checkpoint = safe_open(path := fetch(shards[_embedding_key(name, shards)]), "np")
    with checkpoint as weights:
        key = _embedding_key(name, weights.keys())
        if (dtype := weights.get_slice(key).get_dtype()) in ("F16", "F32", "F64"):
            return weights.get_tensor(key)
    if dtype != "BF16":
        raise InputError(f"The input embeddings of {name!r} are quantised, as {dtype}.")
    # NumPy lacks bfloat16, which is the high half of a float32. The library has checked the file's header.
    with open(path, "rb") as file:
        entry = json.loads(file.read(int.from_bytes(file.read(8), "little")))[key]
        halves = np.fromfile(file, "<u2", math.prod(entry["shape"]), offset=entry["data_offsets"][0])
    return np.left_shift(halves, 16, dtype=np.uint32).view(np.float32).reshape(entry["shape"])


def _embedding_key(name: str, keys: Iterable[str]) -> str:
    if key := next((key for key in keys if key.endswith(_EMBEDDING_NAMES)), None):
        return key
    raise InputError(f"{name!r} has no input embeddings under a name such as {_EMBEDDING_NAMES[0]!r}.")


def _speller(settings: dict[str, Any], name: str) -> Any:
    """The function from a piece as the tokenizer writes it to a piece of a Table."""
    steps = json.dumps([settings["pre_tokenizer"], settings["decoder"]], ensure_ascii=False)
    if '"ByteLevel"' in steps:  # visible bytes stand for themselves, and the others follow U+00FF in order
        hidden = [*range(33), *range(127, 161), 173]
        as_bytes = {256 + place: byte for place, byte in enumerate(hidden)}
        return lambda piece: piece.translate(as_bytes).encode("latin-1", "replace")
    if prefix := settings["model"].get("continuing_subword_prefix"):
        return lambda piece: (piece[len(prefix) :] if piece.startswith(prefix) else f" {piece}").encode()
    if "▁" in steps:
        return lambda piece: piece.replace("▁", " ").encode()
    raise InputError(f"The tokenizer of {name!r} is not of the kind that BERT, RoBERTa or XLM-R has.")
