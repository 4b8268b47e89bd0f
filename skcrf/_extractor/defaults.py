"""The tagger of a SpanExtractor that is given none."""

from sklearn.pipeline import Pipeline, make_pipeline

from .._estimators.crf import CRF
from .._features.templates import TemplateVectorizer
from .._labels import CONSTRAINT_SCHEMES, SCHEMES
from .._text.tokenizers import Tokenizer
from .._utils import check_option

_PROSE = (
    "ner",
    "word[0].lower.ngrams(3)",
    "word[0].stands_for.lower",
    "word[0].stands_for.lower.prefix(4)",
    "word[0].stands_for.lower.suffix(2..4)",
    "word[0].stands_for.short_shape",
    "space[0]",
    "newline[0..1]",
)
_SYNONYMS = {"iob2": "bio", "iobes": "bioes"}


def default_tagger(tokenizer: Tokenizer, scheme: str, y: list[list[str]] | None = None) -> Pipeline:
    """`y` is what it will learn, if that is known. Tune this on dev splits, with benchmarks/text_accuracy.py."""
    check_option("scheme", scheme, SCHEMES)
    if tokenizer == "whitespace":
        edge_templates = ["word[-1].short_shape.suffix(1)", "word[-1..0].short_shape"]
        vectorizer = TemplateVectorizer("fields", edge_templates=edge_templates)
    elif tokenizer == "characters":
        vectorizer = TemplateVectorizer("characters")
    else:
        vectorizer = TemplateVectorizer(list(_PROSE))
    constraints = _SYNONYMS.get(scheme, scheme)
    # Without a tag that can stand alone, constraints would leave a text of one token no labelling.
    has_lone_tag = y is None or any(tag[0] in ("O", SCHEMES[scheme].single) for tags in y for tag in tags)
    is_constrained = has_lone_tag and constraints in CONSTRAINT_SCHEMES
    c2 = 0.02 if tokenizer == "whitespace" else 0.1
    return make_pipeline(vectorizer, CRF(c2=c2, constraints=constraints if is_constrained else None))
