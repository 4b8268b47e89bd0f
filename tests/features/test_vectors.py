"""WordVectors from texts, from text files and from a real model's table, and the models that hold them."""

import gzip
import json
import pickle
import subprocess
import sys
import zipfile
from collections import Counter

import numpy as np
import pytest
from extras import require
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import skcrf
from skcrf import CRF, SpanExtractor, TemplateVectorizer
from skcrf._features import vector_sources
from skcrf._features.vectors import WordVectors
from skcrf.datasets import load_sample
from skcrf.runtime import Predictor

REAL = "sentence-transformers/all-MiniLM-L6-v2"
PEOPLE, PLACES = ([f"{letter}{i}" for i in range(150)] for letter in "ab")
X, Y = load_sample()


def sentences(count=4000):
    random = np.random.RandomState(0)
    for person, place, friend in random.randint(150, size=(count, 3)):
        yield f"Then {PEOPLE[person]} went to {PLACES[place]} with {PEOPLE[friend]} again."


@pytest.fixture(scope="module")
def learnt():
    return WordVectors.from_texts(sentences())


@pytest.fixture(scope="module")
def real():
    require("tokenizers", "safetensors", "huggingface_hub")
    return WordVectors.from_pretrained(REAL)


def cosines(vectors):
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return unit @ unit.T


def expected_products(matrix):
    """The products of centred rows, which a rotation keeps, at a mean square length of 16."""
    centred = matrix - matrix.mean(axis=0)
    products = centred @ centred.T
    return products * 16 / products.diagonal().mean()


def test_unlabelled_text_teaches_words_that_the_labels_lack(learnt):
    known, y = [[word] for word in PEOPLE[:10] + PLACES[:10]], [["PER"]] * 10 + [["LOC"]] * 10
    new, truth = [[word.upper()] for word in PEOPLE[10:] + PLACES[10:]], [["PER"]] * 140 + [["LOC"]] * 140
    model = make_pipeline(TemplateVectorizer("word[0]", vectors=learnt), CRF()).fit(known, y)
    assert model.score(new, truth) > 0.95  # the words alone give 0.5
    assert "word[0].lexicon(clusters0)" in model[0].templates_
    assert not learnt.transform(["unseen"]).any()


def test_learning_repeats_exactly_however_the_text_comes(learnt, monkeypatch):
    monkeypatch.setattr(vector_sources, "_CHUNK_WORDS", 1001)
    tokens = (text.replace(".", " .").split() for text in sentences())
    assert pickle.dumps(WordVectors.from_texts(tokens)) == pickle.dumps(learnt)


def test_scaled_counts_against_plain_counts():
    texts = [list(np.random.RandomState(seed).choice(list("abcd"), 9)) for seed in range(6)]
    words, totals, ids = vector_sources._number_words(texts, "words")
    assert list(zip(words, totals, strict=True)) == Counter(np.concatenate(texts)).most_common()
    found = np.hsplit(vector_sources._scaled_counts(ids, 4, False).toarray(), 4)
    for block, offset in zip(found, (-2, -1, 1, 2), strict=True):
        counts = np.zeros((4, 4))
        for text in texts:
            for t in range(max(0, -offset), min(9, 9 - offset)):
                counts[words.index(text[t]), words.index(text[t + offset])] += 1
        roots = np.sqrt(counts)
        chance = roots.sum(axis=0) ** 0.75
        expected = np.outer(roots.sum(axis=1), chance / chance.sum())
        assert block == pytest.approx(roots / np.sqrt(expected), rel=1e-5)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ("a text", "list or an iterator"),
        ([], "too short"),
        (["a b c"], "too short"),
        (["a", None], "Record 1"),
    ],
)
def test_bad_texts(texts, message):
    with pytest.raises((TypeError, ValueError), match=message):
        WordVectors.from_texts(texts)


@pytest.mark.parametrize(("name", "header"), [("glove.txt", ""), ("fasttext.vec.gz", "40 21\n")])
def test_text_files(tmp_path, name, header):
    words, matrix = (
        ["łódź", ". .", *PEOPLE[:38]],
        np.random.RandomState(0).randn(40, 21) * np.arange(1, 22) + 9,
    )
    text = header + "".join(
        f"{word} {' '.join(map(str, row))} \r\n" for word, row in zip(words, matrix, strict=True)
    )
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if header else text.encode())
    vectors = WordVectors.from_pretrained(tmp_path / name)
    found = vectors.transform(words)
    # Rounding to four bits leaves this error, in products of up to about 16.
    assert np.abs(found @ found.T - expected_products(matrix)).mean() < 0.45
    assert np.array_equal(vectors.transform(["ŁÓDŹ", "łód", "\ud800"]), [found[0], [0] * 21, [0] * 21])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no vectors"),
        (b"a 1 2\nb 1\n", "Line 2"),
        (b"2 3\na \x00\x01\xfe", "not a binary one"),
        (b"a 1 nan\nb 1 2", "not finite"),
        (b"a 1 2\nb 1 2", "same vector"),
    ],
)
def test_bad_files(tmp_path, content, message):
    (tmp_path / "v.txt").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        WordVectors.from_pretrained(tmp_path / "v.txt")
    with pytest.raises(FileNotFoundError):
        WordVectors.from_pretrained(str(tmp_path / "missing.txt"))


@pytest.mark.parametrize("kind", ["BertWordPiece", "ByteLevelBPE", "SentencePieceUnigram"])
def test_a_word_is_the_sum_of_its_pieces(tmp_path, kind):
    require("tokenizers", "safetensors", "huggingface_hub")
    import tokenizers
    from safetensors.numpy import save_file

    # These words have no case, so each has one spelling.
    tokenizer, words = getattr(tokenizers, f"{kind}Tokenizer")(), ["12", "שלום", "127", "שלום7", "7"]
    tokenizer.train_from_iterator(["1 12 שלום 7 37 47 57 67"] * 50, show_progress=False)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    matrix = np.random.RandomState(0).randn(tokenizer.get_vocab_size(), 64).astype(np.float32)
    save_file({"bert.embeddings.word_embeddings.weight": matrix}, tmp_path / "model.safetensors")
    table = vector_sources.read_pretrained(tmp_path, None)
    vectors = WordVectors._of_table(table)
    for word, found in zip(words, vectors.transform(words), strict=True):
        ids = tokenizer.encode(f" {word}", add_special_tokens=False).ids
        total = matrix[ids].sum(axis=0)
        assert np.linalg.norm(found) == pytest.approx(4)
        assert np.linalg.norm(found / 4 - total / np.linalg.norm(total)) < 0.2


def write_checkpoint(path, **tensors):
    """Each tensor is (dtype, array). This follows the format's description, since NumPy has no bfloat16."""
    header, data = {}, b""
    for key, (dtype, array) in tensors.items():
        offsets = [len(data), len(data) + array.nbytes]
        header[f"model.{key}.weight"] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


@pytest.fixture
def folder(tmp_path):
    """A model without its weights."""
    require("tokenizers", "safetensors", "huggingface_hub")
    import tokenizers

    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece({"[UNK]": 0, "a": 1}, unk_token="[UNK]"))
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    return tmp_path


@pytest.mark.parametrize("file", ["model.safetensors", "shard-2.safetensors"])
def test_bfloat16_and_shards(folder, file):
    bits = np.array([[0x3F80, 0xC000, 0], [0x3E20, 0x4049, 0xBF00]], dtype="<u2")
    write_checkpoint(folder / file, norm=("F32", np.ones(5, "<f4")), embed_tokens=("BF16", bits))
    shards = {"lm_head.weight": "absent.safetensors", "model.embed_tokens.weight": "shard-2.safetensors"}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    found = vector_sources.read_pretrained(folder, None).matrix
    assert found[-2:].tolist() == [[1, -2, 0], [0.15625, 3.140625, -0.5]]


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({}, "no model.safetensors, whole or in shards"),
        ({"norm": ("F32", np.ones(5, "<f4"))}, "no input embeddings"),
        ({"embed_tokens": ("I8", np.ones((2, 3), "i1"))}, "quantised, as I8"),
    ],
)
def test_bad_checkpoints(folder, tensors, message):
    if tensors:
        write_checkpoint(folder / "model.safetensors", **tensors)
    with pytest.raises(ValueError, match=message):
        WordVectors.from_pretrained(folder)


def test_a_real_model_gives_every_word_a_vector(real):
    similar = cosines(real.transform(["Paris", "London", "walked", "ran"]))
    assert min(similar[0, 1], similar[2, 3]) > similar[:2, 2:].max() + 0.1
    assert np.array_equal(*real.transform(["CAFÉ", "cafe"]))
    assert real.transform(["Zxqvlbrr", "🦆", "", "\ud800", "x" * 5000]).any(axis=1).all()


def test_a_saved_model_serves_with_numpy_alone(real, learnt, tmp_path):
    texts, spans = (
        ["Ana flew to Paris.", "We saw London.", "Ask Maria."],
        [[(12, 17, "LOC")], [(7, 13, "LOC")], []],
    )
    model = SpanExtractor(make_pipeline(TemplateVectorizer("bias", vectors=[real, learnt]), CRF(c2=0.03)))
    assert clone(model).tagger[0].vectors[0] is real
    skcrf.save(model.fit(texts, spans), tmp_path / "m")
    assert (tmp_path / "m").stat().st_size < 1.1 * real._codes.nbytes
    new = ["Maria flew to Berlin.", ""]
    expected = model.predict(new)
    assert [span.text for span in expected[0]] == ["Berlin"]
    assert (
        skcrf.load(tmp_path / "m").predict(new) == pickle.loads(pickle.dumps(model)).predict(new) == expected
    )
    program = (
        "import sys; from skcrf.runtime import Predictor; print(Predictor.load(sys.argv[1]).predict(sys.argv[2:]));"
        "assert not {'scipy', 'sklearn', 'tokenizers', 'huggingface_hub'} & set(sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "m", *new], text=True)
    assert printed.strip() == str(expected)


def test_scores_by_word_equal_those_by_token():
    vectors = WordVectors.from_texts(X)
    templates = ["default", "word[-3,2].embedding(own)"]
    vectorizer = TemplateVectorizer(templates, embeddings={"own": vectors}, vectors=vectors)
    model, new = make_pipeline(vectorizer, CRF()), [*X[100:130], [], [("in", "IN")], ["Zed", "the"]]
    for n_sequences in 30, 60:  # the second fit must not meet the cached scores of the first
        model.fit(X[:n_sequences], Y[:n_sequences])
        by_token = model[-1].predict_proba(vectorizer.transform(iter(new)))
        by_word = np.vstack([model.predict_proba([sequence])[0] for sequence in new])
        assert by_word == pytest.approx(np.vstack(by_token), abs=1e-9)
    assert np.array_equal(vectorizer.transform(new).toarray(), vectorizer.transform(iter(new)).toarray())


@pytest.mark.parametrize("change", [{"width": 999}, {"flags": ["new"]}, "rows"])
def test_a_damaged_table_is_refused(learnt, tmp_path, change):
    skcrf.save(make_pipeline(TemplateVectorizer(vectors=learnt), CRF()).fit(X[:3], Y[:3]), tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as sound, zipfile.ZipFile(tmp_path / "bad", "w") as bad:
        document = json.loads(sound.read("model.json"))
        entry = document["model"]["steps"][0][1]["parameters"]["vectors"]
        if change == "rows":
            entry["value"][2]["shape"].reverse()
        else:
            entry.update(change)
        for name in sound.namelist():
            bad.writestr(name, json.dumps(document) if name == "model.json" else sound.read(name))
    with pytest.raises(ValueError, match=r"not a valid skcrf model.*word vectors"):
        Predictor.load(tmp_path / "bad")


def test_bad_parameters(learnt):
    with pytest.raises(ValueError, match=r"WordVectors\.from_pretrained"):
        TemplateVectorizer(vectors=REAL).fit(X)
    with pytest.raises(ValueError, match="needs the name 'vectors0'"):
        TemplateVectorizer(vectors=learnt, embeddings={"vectors0": {"a": [1]}}).fit(X)
