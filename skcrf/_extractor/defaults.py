"""The tagger of a SpanExtractor that is given none."""

from sklearn.pipeline import Pipeline, make_pipeline

from .._estimators.crf import CRF
from .._features.templates import TemplateVectorizer
from .._labels import CONSTRAINT_SCHEMES, SCHEMES
from .._text.tokenizers import Tokenizer
from .._utils import check_option

_STEM, _ENDING, _LONG_FORM = "lower.prefix(5)", "lower.suffix(3)", "stands_for.lower"
_PROSE = (
    "ner",
    "word[0].lower.ngrams(3)",
    "word[0].lower.prefix(5..6)",
    "word[0].lower.suffix(5)",
    *(f"word[{i}].{_STEM}|word[{j}].{_STEM}" for i, j in [(-1, 0), (0, 1), (-1, 1)]),
    *(f"word[{i}].{_ENDING}|word[{j}].{_ENDING}" for i, j in [(-1, 0), (0, 1)]),
    *(f"word[0].{_LONG_FORM}{part}" for part in ("", ".prefix(4)", ".suffix(2..4)", ".ngrams(3)")),
    "word[-1..1].stands_for.short_shape",
    "space[0]",
    "newline[0..1]",
)
_SYNONYMS = {"iob2": "bio", "iobes": "bioes"}


def default_tagger(tokenizer: Tokenizer, scheme: str, y: list[list[str]] | None = None) -> Pipeline:
    """`y` is what it will learn, if that is known. Tune this on dev splits, with benchmarks/text_accuracy.py."""
    check_option("scheme", scheme, SCHEMES)
    if tokenizer == "whitespace":
        edge_templates = ["word[-1].short_shape.suffix(1)", "word[-1..0].short_shape"]
        vectorizer, c2 = TemplateVectorizer("fields", edge_templates=edge_templates), 0.02
    elif tokenizer == "characters":
        vectorizer, c2 = TemplateVectorizer("characters"), 0.1
    else:
        vectorizer, c2 = TemplateVectorizer(list(_PROSE)), 0.03
    constraints = _SYNONYMS.get(scheme, scheme)
    # Without a tag that can stand alone, constraints would leave a text of one token no labelling.
    has_lone_tag = y is None or any(tag[0] in ("O", SCHEMES[scheme].single) for tags in y for tag in tags)
    is_constrained = has_lone_tag and constraints in CONSTRAINT_SCHEMES
    return make_pipeline(vectorizer, CRF(c2=c2, constraints=constraints if is_constrained else None))
