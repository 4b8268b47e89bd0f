"""Template files of CRF++ and Wapiti."""

import os
import re

from .._features.language.macros import is_line, parse_line
from .._features.language.syntax import TemplateError
from .._utils import Hint, InputError
from .._utils.types import FilePath

_MOST_CHARACTERS = 10_000_000
# A "#" starts a comment, except in the quoted pattern of a macro.
_BEFORE_COMMENT = re.compile(r'(?:%[tTmM]\[[^"\]%]*"(?:\\.|[^"\\])*"?|[^#%]+|%)*')


def read_templates(path: FilePath, *, encoding: str = "utf-8") -> list[str]:
    """Read a CRF++ or Wapiti template file, for `TemplateVectorizer`.

    ``U`` lines make state features, ``B`` lines with macros make edge features, and ``*`` lines make
    both. A bare ``B`` adds nothing, as every model has transitions.

    Parameters
    ----------
    path : str or path
    encoding : str, default="utf-8"

    Returns
    -------
    list of str
        The lines of the file without comments and blank lines. Each is a template.

    Examples
    --------
    >>> vectorizer = TemplateVectorizer(read_templates("template"))  # doctest: +SKIP
    """
    name = os.fspath(path)
    try:
        with open(name, encoding=encoding) as file:
            text = file.read(_MOST_CHARACTERS + 1)
    except UnicodeError as error:
        hint = Hint("Give its encoding=.", "Give its --encoding.")
        raise InputError(f"{name} is not {encoding} text ({error}).", hint=hint) from None
    if len(text) > _MOST_CHARACTERS:
        raise ValueError(f"{name} has over {_MOST_CHARACTERS:,} characters: too many for a template file.")
    templates = []
    for number, line in enumerate(text.removeprefix("\ufeff").split("\n"), start=1):
        match = _BEFORE_COMMENT.match(line)
        if match and (template := match[0].strip(" \t")):
            try:
                parse_line(template)
            except TemplateError as error:
                raise error.restate(f"{name}, line {number}: ") from None
            # A bare name such as "Ubias" would be taken for a mistyped template of our own.
            templates.append(template if is_line(template) else f"{template[0]}:{template[1:]}")
    if not templates:
        raise ValueError(f"{name} holds no templates.")
    return templates
