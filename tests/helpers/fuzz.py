"""Fuzz the loaders and the template parsers with atheris. A ValueError is the only refusal allowed.

python tests/helpers/fuzz.py {zip,document,crfsuite,template,template_file} [-max_total_time=60]
"""

import copy
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["skcrf"]):
    import skcrf
    from skcrf._features.language.presets import PRESETS
    from skcrf.io import read_crfsuite, read_templates, write_crfsuite

from model_files import fixture, load, packed, places_in, unpacked
from saved_models import FOLDER, NEW_WORDS, dicts

KINDS = [path.stem for path in sorted(FOLDER.glob("format1/*.skcrf"))]
DOCUMENTS = [unpacked(kind) for kind in KINDS]
TOKENS = [[("Ana", "N"), ("<s>", "é|\\"), ("42", "N")], []]
ODD_VALUES = [None, True, -1, 0, 1, 2, 2**31, 2**40, 1e308, "", "x", "uint8", "float64", [], {}, [[]], [0]]


def use(model):
    """A file that loads must not crash a kernel. It may be a model for another kind of input."""
    for X in NEW_WORDS, dicts(NEW_WORDS):
        for method in "predict", "predict_proba", "transform":
            if hasattr(model, method):
                with suppress(ValueError, TypeError):
                    getattr(model, method)(X)


def damaged_document(content, folder):
    """Changes that keep the zip's checksums right."""
    choices = atheris.FuzzedDataProvider(content)
    document, members = copy.deepcopy(choices.PickValueInList(DOCUMENTS))
    places = list(places_in(document))
    for _ in range(choices.ConsumeIntInRange(1, 3)):
        (node, key), (other, other_key) = choices.PickValueInList(places), choices.PickValueInList(places)
        if choices.ConsumeBool() and members:
            name = choices.PickValueInList(sorted(members))
            at, patch = choices.ConsumeIntInRange(0, len(members[name])), choices.ConsumeBytes(2)
            members[name] = members[name][:at] + patch + members[name][at + len(patch) :]
        else:
            node[key] = copy.deepcopy(choices.PickValueInList([*ODD_VALUES, *[other[other_key]] * 9]))
    use(load(packed(document, members)))


def template(content, folder):
    skcrf.TemplateVectorizer([content.decode()]).fit_transform(TOKENS)


def template_file(content, folder):
    (folder / "template").write_bytes(content)
    skcrf.TemplateVectorizer(read_templates(folder / "template")).fit_transform(TOKENS)


def crfsuite_seeds(folder):
    model = skcrf.CRF(fit_boundaries=False).fit([[["a"], ["b", "c"]]], [["A", "B"]])
    write_crfsuite(model, folder / "model")
    return [(folder / "model").read_bytes()]


LINES = b'U0:%x[-1,0]/%X[ 0,1]\nB\n# c\n*:%t[@1,0,"^\\u.*\\d?$"] %m[@-1,1,"\\w*"]\nB1:%x[0,1]\n'
TARGETS = {
    "zip": (lambda content, _: use(load(content)), lambda _: map(fixture, KINDS)),
    "document": (damaged_document, lambda _: [bytes(range(24))]),
    "crfsuite": (lambda content, _: use(read_crfsuite(content)), crfsuite_seeds),
    "template": (template, lambda _: [text.encode() for texts in PRESETS.values() for text in texts]),
    "template_file": (template_file, lambda _: [LINES]),
}


def main(name, *options):
    target, seeds = TARGETS[name]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "corpus").mkdir()
        for number, seed in enumerate(seeds(folder)):
            (folder / "corpus" / str(number)).write_bytes(seed)

        def run(content):
            with suppress(ValueError):
                target(content, folder)

        atheris.Setup([sys.argv[0], str(folder / "corpus"), "-timeout=10", *options], run)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
