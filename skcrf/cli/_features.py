"""The vectorizer that the options of `train` and `tune` ask for."""

import os
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from sklearn.pipeline import FeatureUnion, make_union

from .. import DictSequenceVectorizer, TemplateVectorizer
from .._features.language.presets import PRESETS
from ..datasets._reading import open_lines
from ..encoders import TransformerVectorizer
from ..io import read_templates
from ._console import shows_progress
from ._data_file import FileLayout
from ._encoder import prepare_loading
from ._layout import column_names
from ._parameters import parameters_in

_WORD_OPTIONS = ("template", "template_file", "edge_template", "lexicon", "encoder")


def given_templates(options: Namespace) -> list[str]:
    from_files = (read_templates(path, encoding=options.encoding) for path in options.template_file)
    return [*options.template, *(line for lines in from_files for line in lines)]


def default_templates(layout: FileLayout, labels: set[Any], has_spans: bool) -> list[str]:
    names, numeric = _input_names(layout)
    if 0 in numeric:
        preset, n_read = "bias", 0
    elif len(names) > 1 and 1 not in numeric and labels & {"B-NP", "I-NP"}:
        preset, n_read = "chunk", 2
    else:
        preset, n_read = "ner" if has_spans else "default", 1
    templates = [preset]
    for position, name in enumerate(names[n_read:], n_read):
        templates.append(f"{name}[-2..2]")
        if position not in numeric:
            templates += [f"{name}[-1]|{name}[0]", f"{name}[0]|{name}[1]"]
    return templates


def _input_names(layout: FileLayout) -> tuple[list[str], list[int]]:
    """What templates call the inputs, and the positions of those that are numbers."""
    names = column_names(len(layout.columns) or 1)
    numeric = [position for position, column in enumerate(layout.columns) if column in (layout.numeric or ())]
    if 0 in numeric:
        names[0] = "col0"  # a word is never a measurement
    return names, numeric


def make_vectorizer(
    options: Namespace,
    layout: FileLayout,
    given: list[str],
    usual: Iterable[str],
    usual_edges: list[str] | None = None,
) -> Any:
    """Unfitted, or None for the HMM. The `usual` templates apply if none are `given`."""
    reads_words = any(getattr(options, name) for name in _WORD_OPTIONS)
    sizes = {"min_count": options.min_count, "n_features": options.hash}
    if options.encoder_set and not options.encoder:
        raise ValueError("--encoder-set needs an --encoder.")
    if options.learner == "hmm":
        if reads_words or options.hash or options.min_count != 1 or layout.format == "crfsuite":
            raise ValueError("The learner hmm reads words as they are: it takes no features.")
        return None
    if layout.format == "crfsuite":
        if reads_words:
            raise ValueError(
                "--format crfsuite holds the features themselves, so it takes no templates or encoder."
            )
        return DictSequenceVectorizer(**sizes)
    lexicons = _lexicons(options)
    vectorizer = TemplateVectorizer(
        given or [*usual, *(f"word[-1..1].lexicon({name})" for name in lexicons)],
        columns=_input_names(layout)[0],
        edge_templates=options.edge_template or (None if given else usual_edges),
        lexicons=lexicons or None,
        **sizes,
    )
    return make_union(vectorizer, _encoder(options)) if options.encoder else vectorizer


def _encoder(options: Namespace) -> TransformerVectorizer:
    # The model names its folder, and may be run from anywhere.
    name = os.path.abspath(options.encoder) if os.path.isdir(options.encoder) else options.encoder
    prepare_loading(name, options)
    encoder = TransformerVectorizer(name, verbose=shows_progress(options))
    return encoder.set_params(**parameters_in(options.encoder_set, encoder.get_params(), "The encoder"))


def _lexicons(options: Namespace) -> dict[str, list[str]]:
    lexicons = {}
    for name, path in options.lexicon:
        with open_lines(path, options.encoding) as lines:
            lexicons[name] = [line.strip(" \t\r\n") for _, line in lines]
    return lexicons


def describe_features(vectorizer: Any) -> list[str]:
    """For the summary of what was taken."""
    if isinstance(vectorizer, FeatureUnion):
        return [text for _, part in vectorizer.transformer_list for text in describe_features(part)]
    if isinstance(vectorizer, TransformerVectorizer):
        return [f"the encoder {vectorizer.model}"]
    if not isinstance(vectorizer, TemplateVectorizer):
        return []
    presets = [text for text in vectorizer.templates if text in PRESETS]
    return [f"the preset {', '.join(presets)}" if presets else "no preset"]
