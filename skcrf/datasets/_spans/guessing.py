"""Telling an annotation file from a file of tokens."""

from .._guessing import mostly, suffix_of
from .._reading import Lines
from .json_formats import first_record, has_offsets
from .standoff import PUBTATOR_TEXT, is_brat


def guess_span_format(lines: Lines, tokens_key: str) -> str | None:
    """One of "brat", "pubtator", "xml" and "json", or None for a file of another kind."""
    if is_brat(lines.name):
        return "brat"
    if record := first_record(lines):
        return "json" if has_offsets(record, tokens_key) else None
    first = next((line.strip() for _, line in lines.ahead() if line.strip()), "")
    title = PUBTATOR_TEXT.match(first)
    if lines.live or not (title or first.startswith("<")):  # neither format is read as it comes
        return None
    texts = [text.strip() for _, text in lines.sample() if text]
    if title:
        return "pubtator" if texts[1:] and texts[1].startswith((f"{title[1]}|a|", f"{title[1]}\t")) else None
    # A column file may have lines of markup too, but most of its lines are rows.
    is_named = suffix_of(lines.name) == "xml" or first.startswith("<?xml")
    if is_named and not mostly(["\t" in text or text in ("<s>", "</s>") for text in texts]):
        return "xml"
    has_rows = any("\t" in text and not text.startswith("<") for text in texts)
    are_elements = mostly([text.startswith("<") and text.endswith(">") for text in texts])
    return "xml" if are_elements and not has_rows else None
