"""Word lists, word-to-class maps and gazetteers, as templates read them."""

import numbers
from collections.abc import Callable, Collection, Mapping
from typing import Any

from ..._utils import ParameterError, describe
from ..text.tokenizers import Tokenizer, split_text
from .extractor import CellError, normalized

Trie = dict[Any, Any]


def compile_lexicon(name: str, lexicon: Any) -> Callable[[str], Any] | Trie:
    """A function of one word, or the trie of a `PhraseSource` if any entry has several words."""
    where = f"lexicons[{name!r}]"
    if not _is_lexicon(lexicon):
        raise ParameterError(f"{where} must be a list, a set or a dict of words, not {describe(lexicon)}.")
    if isinstance(lexicon, Mapping):
        classes = {_phrase(entry, where): _class(value, entry, where) for entry, value in lexicon.items()}
    else:
        classes = dict.fromkeys((_phrase(entry, where) for entry in lexicon), True)
    classes.pop("", None)  # the blank lines of a file
    if any(" " in phrase for phrase in classes):
        return _trie(classes)
    return classes.get if isinstance(lexicon, Mapping) else classes.__contains__


def cut_entries(lexicon: Any, tokenizer: Tokenizer) -> Any:
    """Tokenize each string entry and join it by spaces. A bad lexicon is left for `compile_lexicon`."""

    def cut(entry: object) -> object:
        return " ".join(split_text(entry, tokenizer)[1::2]) if isinstance(entry, str) else entry

    if not _is_lexicon(lexicon):
        return lexicon
    entries = list(map(cut, lexicon))
    if all(not isinstance(old, str) or new == old for new, old in zip(entries, lexicon, strict=True)):
        return lexicon
    return dict(zip(entries, lexicon.values(), strict=True)) if isinstance(lexicon, Mapping) else entries


def _is_lexicon(value: object) -> bool:
    return (
        isinstance(value, Collection)
        and not isinstance(value, (str, bytes))
        and not hasattr(value, "columns")
    )


def _phrase(entry: object, where: str) -> str:
    if isinstance(entry, (tuple, list)) and all(isinstance(word, str) for word in entry):
        entry = " ".join(entry)
    if not isinstance(entry, str):
        raise ParameterError(f"{where} must hold strings, or tuples of strings, not {describe(entry)}.")
    entry = entry.strip("\r\n")
    return " ".join(filter(None, entry.split(" "))) if " " in entry else entry


def _class(value: object, entry: object, where: str) -> Any:
    if type(value) is str:
        return value
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return str(value)  # an integer is the name of a cluster, not a quantity
    try:
        return normalized(value)
    except CellError as error:
        raise ParameterError(f"{where}[{entry!r}] is wrong: {error}.") from None


def _trie(classes: dict[str, Any]) -> Trie:
    trie: Trie = {}
    for phrase, value in classes.items():
        if value is not None and value is not False:
            branch = trie
            for word in phrase.split(" "):
                branch = branch.setdefault(word, {})
            branch[None] = ("B", "I") if value is True else (_prefixed("B", value), _prefixed("I", value))
    return trie


def _prefixed(prefix: str, value: str | float | tuple[str, ...]) -> Any:
    if isinstance(value, tuple):
        return [f"{prefix}-{each}" for each in value]
    return f"{prefix}-{value}" if isinstance(value, str) else value
