"""Files of other sequence-labelling tools."""

from typing import TYPE_CHECKING

from .._utils.lazy import import_lazily

if TYPE_CHECKING:
    from ._crfsuite import read_crfsuite as read_crfsuite, write_crfsuite as write_crfsuite
    from ._templates import read_templates as read_templates

import_lazily(__name__, {"._crfsuite": "read_crfsuite write_crfsuite", "._templates": "read_templates"})
