"""The templates that WordVectors bring."""

from ..._utils import ParameterError, describe
from ..vectors import WordVectors
from .plan import DEFAULT_COLUMNS, Recipe, as_strings, check_table

_NEIGHBOUR_FEATURES = 64


def with_vectors(recipe: Recipe, vectors: object) -> Recipe:
    """The recipe with each of the vectors among its tables, and with templates that read them."""
    if vectors is None:
        return recipe
    columns = as_strings("columns", recipe.columns) or DEFAULT_COLUMNS
    word = "word" if "word" in columns else columns[0]
    templates = list(as_strings("templates", recipe.templates))
    tables = {name: check_table(name, getattr(recipe, name)) for name in ("embeddings", "lexicons")}

    def add(kind: str, name: str, table: WordVectors, window: str) -> None:
        if name in tables[f"{kind}s"]:
            raise ParameterError(f"vectors= needs the name {name!r}, which {kind}s= has taken.")
        tables[f"{kind}s"][name] = table
        templates.append(f"{word}[{window}].{kind}({name})")

    for i, table in enumerate(vectors if isinstance(vectors, (list, tuple)) else [vectors]):
        if not isinstance(table, WordVectors):
            raise ParameterError(
                f"vectors must be WordVectors or a list of them, not {describe(table)}.",
                hint="Make them with WordVectors.from_pretrained(name) or WordVectors.from_texts(texts).",
            )
        add("embedding", f"vectors{i}", table, "0")
        add(
            "embedding",
            f"short_vectors{i}",
            table._cut_to(min(table.n_features, _NEIGHBOUR_FEATURES)),
            "-1,1",
        )
        if table._clusters.size:
            add("lexicon", f"clusters{i}", table, "-1..1")
    return recipe._replace(templates=templates, **tables)
