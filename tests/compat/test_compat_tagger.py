"""skcrf.compat in the place of python-crfsuite."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType

import numpy as np
import pytest

from skcrf import compat
from skcrf.compat import ItemSequence, Tagger, Trainer
from skcrf.datasets import load_sample

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

WORDS, Y = (rows[:40] for rows in load_sample())
X = [[["bias", f"word={word.lower()}", f"title={word.istitle()}"] for word in words] for words in WORDS]


@pytest.fixture
def peer():
    return pytest.importorskip("pycrfsuite")


def filled(trainer):
    for number, (xseq, yseq) in enumerate(zip(X, Y, strict=True)):
        trainer.append(xseq, yseq, number % 4)
    return trainer


@pytest.fixture
def path(tmp_path):
    filled(Trainer(verbose=False)).train(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("ours_trains", [True, False])
def test_both_taggers_agree_on_either_ones_file(peer, tmp_path, capsys, ours_trains):
    path = str(tmp_path / "model")
    filled((compat if ours_trains else peer).Trainer(params={"c1": 0.1}, verbose=False)).train(path)
    with Tagger().open(path) as ours, peer.Tagger().open(path) as theirs:
        assert ours.labels() == theirs.labels()
        for xseq, yseq in zip(X, Y, strict=True):
            assert ours.tag(xseq) == theirs.tag(xseq) == ours.tag()
            assert ours.probability(yseq) == pytest.approx(theirs.probability(yseq), rel=1e-9)
            for place, label in enumerate(yseq):
                assert ours.marginal(label, place) == pytest.approx(theirs.marginal(label, place), abs=1e-9)
        for name, expected in vars(theirs.info()).items():
            is_text = name in ("header", "labels", "attributes")
            assert getattr(ours.info(), name) == (expected if is_text else pytest.approx(expected, abs=1e-6))
        ours.dump(tmp_path / "ours")
        theirs.dump(str(tmp_path / "theirs"))
        ours.dump()
    assert (
        (tmp_path / "ours").read_bytes()
        == (tmp_path / "theirs").read_bytes()
        == capsys.readouterr().out.encode()
    )


@pytest.mark.parametrize(
    "algorithm", ["lbfgs", "L2SGD", "ap", "averaged-perceptron", "pa", "passive-aggressive", "arow"]
)
def test_parameters_and_defaults_are_the_peers(peer, algorithm):
    ours, theirs = Trainer(algorithm), peer.Trainer(algorithm)
    assert ours.params() == theirs.params()
    assert repr(ours.get_params()) == repr(theirs.get_params())
    for trainer in ours, theirs:
        trainer.set_params({"feature.minfreq": "2", "feature.possible_states": 1, "max_iterations": 7.5})
    assert repr(ours.get_params()) == repr(theirs.get_params())
    assert all(ours.help(name).endswith(".") for name in ours.params())
    ours.select(algorithm)
    assert ours.get("feature.minfreq") == 0


def test_bad_parameters_are_refused():
    trainer = Trainer("l2sgd")
    for call in trainer.get, trainer.help, lambda name: trainer.set(name, 1):
        with pytest.raises(ValueError, match="no parameter 'c1'"):
            call("c1")
    for name, value in ("c2", "much"), ("c2", -1), ("feature.possible_states", "False"), ("period", None):
        with pytest.raises(ValueError, match=name):
            trainer.set(name, value)
    with pytest.raises(ValueError, match="algorithm"):
        trainer.select("newton")
    assert trainer.get_params() == Trainer("l2sgd").get_params()


def recording(module, algorithm):
    """The calls that a subclass receives, and the trainer after it has run."""
    calls = []
    names = [name for name in dir(module.Trainer) if name.startswith("on_")]
    methods = {name: lambda self, log, *more, name=name: calls.append((name, log)) for name in names}
    trainer = filled(type("Recorder", (module.Trainer,), methods)(algorithm, {"max_iterations": 3}))
    trainer.train("", holdout=1)
    return calls, trainer


@pytest.mark.parametrize("algorithm", ["lbfgs", "l2sgd", "ap", "pa", "arow"])
def test_callbacks_come_in_the_peers_order_and_each_log_reads_the_others(peer, algorithm):
    (calls, ours), (their_calls, theirs) = recording(compat, algorithm), recording(peer, algorithm)
    # Without a file, CRFsuite leaves out the last two.
    assert [name for name, _ in calls] == [name for name, _ in their_calls] + [
        "on_optimization_end",
        "on_end",
    ]
    assert "".join(log for _, log in calls) == "".join(ours.logparser.log)
    assert ours.logparser.featgen_num_features == theirs.logparser.featgen_num_features
    assert ours.logparser.last_iteration["scores"]["O"].ref == sum(labels.count("O") for labels in Y[1::4])
    for source, other in (ours, theirs), (theirs, ours):
        parser = type(other.logparser)()
        for line in source.logparser.log:
            parser.feed(line)
        assert parser.events == source.logparser.events
        assert parser.iterations == source.logparser.iterations


def test_it_prints_only_if_verbose_and_a_subclass_may_skip_init(capsys):
    class Collector(compat.BaseTrainer):
        def __init__(self):
            self.lines = []

        def message(self, message):
            self.lines.append(message)

    collector = filled(Collector())
    collector.train("")
    filled(Trainer(verbose=False)).train("")
    assert "type: CRF1d\n" in collector.lines
    assert not capsys.readouterr().out
    filled(Trainer()).train("")
    assert "***** Iteration #1 *****\nLoss: " in capsys.readouterr().out


def test_appending_copies_survives_refusals_and_may_follow_training(path, tmp_path):
    trainer, buffer = Trainer(verbose=False), []
    trainer.append([["junk"]], ["junk"])
    trainer.clear()
    for number, (xseq, yseq) in enumerate(zip(X, Y, strict=True)):
        with pytest.raises(ValueError, match=f"sequence {number}, token 1"):
            trainer.append([["new"], {"v": np.inf}], ["new", "new"])
        buffer[:] = xseq
        trainer.append(buffer, iter(yseq))
        if number == 20:
            trainer.train("")
    trainer.train(tmp_path / "again")
    with Tagger().open(path) as expected, Tagger().open(tmp_path / "again") as found:
        assert found.info().state_features == pytest.approx(expected.info().state_features, abs=1e-3)


def test_threads_may_append_and_a_trainer_may_be_pickled_between_sequences():
    def append_all(trainer, numbers):
        def append(n):
            # One in five has a vector. Each sequence's label follows from its name alone.
            token = {"name": str(n), "v": [0.0, 1.0] if n % 5 == 0 else None}
            trainer.append([MappingProxyType(token)] * (n % 7), [f"L{n % 3}"] * (n % 7))

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(append, numbers))
        return trainer

    trainer = append_all(Trainer(verbose=False), range(300))
    trainer = append_all(pickle.loads(pickle.dumps(trainer)), range(300, 600))
    trainer.train("")
    found = {pair for pair in trainer._fitted.state_features if pair[0].startswith("name")}
    assert found == {(f"name:{n}", f"L{n % 3}") for n in range(600) if n % 7}
    width = trainer._fitted.space.width
    append_all(trainer, [601])
    assert len(trainer._fitted.space.sparse.names) == width


def test_what_cannot_be_written_is_refused_before_training_and_the_old_file_stays(path):
    content = path.read_bytes()
    for xseq, yseq, match in ([["a"]], [1], "not a string"), ([["a\0"]], ["A"], "NUL"), ([], [], "no tokens"):
        trainer = Trainer(verbose=False)
        trainer.append(xseq, yseq)
        with pytest.raises(ValueError, match=match):
            trainer.train(path)
    trainer = filled(Trainer(verbose=False))
    with pytest.raises(FileNotFoundError):
        trainer.train(path.parent / "missing" / "model")
    assert trainer.logparser is None
    assert (path.read_bytes(), list(path.parent.iterdir())) == (content, [path])


def test_a_tagger_refuses_what_it_cannot_answer(path):
    tagger = Tagger()
    for call in tagger.labels, tagger.info, tagger.dump, tagger.tag, lambda: tagger.tag(X[0]):
        with pytest.raises(RuntimeError, match="This Tagger has no"):
            call()
    tagger.open_inmemory(path.read_bytes())
    assert (tagger.tag([]), tagger.probability([])) == ([], 1)
    tagger.set(X[0])
    for call, arguments in (
        (tagger.marginal, ("O", -1)),
        (tagger.marginal, ("O", 99)),
        (tagger.marginal, ("?", 0)),
        (tagger.probability, (["O"],)),
    ):
        with pytest.raises(ValueError, match=r"out of range|not a label|lengths differ"):
            call(*arguments)
    with pytest.raises(ValueError, match="not a valid CRFsuite model"):
        tagger.open_inmemory(path.read_bytes()[:-9])
    with pytest.raises(TypeError, match="token 0"):
        tagger.tag(WORDS[0])
    with pytest.raises(ValueError, match="no sequence"):
        tagger.marginal("O", 0)
    assert len(tagger.tag(X[0])) == len(X[0])


def test_threads_and_pickles_share_a_tagger(path):
    tagger = Tagger()
    tagger.open(path)
    expected = [tagger.tag(xseq) for xseq in X]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(tagger.tag, X * 10)) == expected * 10
    assert pickle.loads(pickle.dumps(tagger)).tag(X[0]) == expected[0]


def test_item_sequences_equal_the_peers(peer):
    tokens = [{"a": {"b": "c", "d": [b"e"]}, "off": False, "n": -2}, ("x", "y"), {"k": 1}.keys(), {}]
    ours, theirs = ItemSequence(iter(tokens)), peer.ItemSequence(tokens)
    assert (ours.items(), len(ours), repr(ours)) == (theirs.items(), len(theirs), repr(theirs))
    assert ItemSequence(ours).items() == ours.items()
    assert ItemSequence([["a", "a"]]).items() == [{"a": 2}]


def test_nltk_tags_as_it_does_with_the_peer(peer, tmp_path, monkeypatch):
    nltk_crf = pytest.importorskip("nltk.tag.crf")
    monkeypatch.setattr("nltk.data.path", [str(tmp_path)])
    corpus = [list(zip(*pair, strict=True)) for pair in zip(*load_sample("pos"), strict=True)][:60]
    results = []
    for module in compat, peer:
        monkeypatch.setattr(nltk_crf, "pycrfsuite", module)
        tagger = nltk_crf.CRFTagger(training_opt={"c2": "0.1", "delta": 1e-9})
        tagger.train(corpus, str(tmp_path / module.__name__))
        results.append((tagger.tag_sents(load_sample()[0][60:80]), tagger.accuracy(corpus)))
    assert results[0] == results[1]
