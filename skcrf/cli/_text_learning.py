"""Training a SpanExtractor on an annotation file, for `train` and `tune`."""

import warnings
from argparse import ArgumentTypeError, Namespace
from typing import Any

from sklearn.pipeline import make_pipeline

from .._estimators.extractor import SpanExtractor, default_tagger
from .._estimators.saving import save_with_notes
from .._estimators.wrappers import steps_of
from .._utils import plural
from ._console import note
from ._data_file import DataFile, tokenizer
from ._doubts import LabelTally
from ._features import describe_features, given_templates, make_vectorizer
from ._learning import make_estimator, note_fast_option, silenced
from ._span_file import Annotated, aligned, describe_annotations, read_annotations, warn_of_adjustments

# A search may vary these beside the parameters of the learner.
EXTRACTOR_PARAMETERS = ("tokenizer", "scheme", "on_cut", "on_overlap")


def read_training_texts(source: DataFile, options: Namespace) -> Annotated:
    data = read_annotations(source, options)
    if not any(data.spans):
        raise ValueError(f"{source.name} has no spans to learn from.")
    extractor = make_extractor(data, options)
    *vectorizers, estimator = steps_of(extractor.tagger, fitted=False)
    parts = [
        describe_annotations(data),
        f"the tokenizer {getattr(extractor.tokenizer, 'pattern', extractor.tokenizer)}",
        f"the {extractor.scheme} scheme",
        *(text for vectorizer in vectorizers for text in describe_features(vectorizer)),
    ]
    note(options, f"Read {source.name} with {data.layout.as_options()}: {', '.join(parts)}.")
    _, y, aligner = aligned(data, extractor.tokenizer, extractor.scheme, options)
    warn_of_adjustments(aligner, data, "skcrf inspect MODEL --adjustments lists each case.")
    _doubt_types(source.name, data)
    note_fast_option(len({tag for tags in y for tag in tags}), estimator, options)
    return data


def _doubt_types(name: str, data: Annotated) -> None:
    tally = LabelTally()
    for record, spans in enumerate(data.spans):
        for _, _, kind in spans:
            tally.add(kind, f"record {record}")
    if misspelt := tally.misspellings():
        warnings.warn(
            f"In {name}, some types look like another spelling of a frequent one: {tally.describe(misspelt)}.",
            stacklevel=1,
        )


def make_extractor(data: Annotated, options: Namespace, **more: Any) -> SpanExtractor:
    """The default of `SpanExtractor`, but for what the options and `more` choose."""
    own = {name: more.pop(name) for name in EXTRACTOR_PARAMETERS if name in more}
    if "tokenizer" in own:
        try:
            own["tokenizer"] = tokenizer(str(own["tokenizer"]))
        except ArgumentTypeError as error:
            raise ValueError(f"In --grid, {error}") from None
    options = Namespace(**vars(options) | own)
    chosen = {name: getattr(options, name) for name in EXTRACTOR_PARAMETERS}
    chosen["scheme"] = options.scheme or options.constraints
    extractor = SpanExtractor(**{name: value for name, value in chosen.items() if value})
    y = aligned(data, extractor.tokenizer, extractor.scheme, options)[1]
    usual, crf = default_tagger(extractor.tokenizer, extractor.scheme, y).named_steps.values()
    templates = [usual.templates] if isinstance(usual.templates, str) else usual.templates
    vectorizer = make_vectorizer(
        options, data.layout, given_templates(options), templates, usual.edge_templates
    )
    estimator = make_estimator(options, {"c2": crf.c2, "constraints": crf.constraints}, **more)
    return extractor.set_params(tagger=make_pipeline(vectorizer, estimator) if vectorizer else estimator)


def fit_extractor(extractor: SpanExtractor, data: Annotated) -> SpanExtractor:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Not all spans fit")  # said when the file was read
        return extractor.fit(data.texts, data.spans)


def fit_and_save_extractor(extractor: SpanExtractor, data: Annotated, options: Namespace) -> None:
    estimator = steps_of(silenced(fit_extractor(extractor, data).tagger_))[-1]
    save_with_notes(extractor, options.output, data.layout._asdict())
    note(
        options,
        f"Wrote {options.output}: SpanExtractor for {plural(len(extractor.types_), 'type')}, with a "
        f"{type(estimator).__name__} from {plural(len(data.texts), 'text')} in {estimator.n_iter_} iterations.",
    )
