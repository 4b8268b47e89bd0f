"""Sphinx settings. Build with: sphinx-build --fail-on-warning docs docs/_build"""

import skcrf

project = "skcrf"
author = "the skcrf developers"
copyright = f"2026, {author}"
release = skcrf.__version__

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.mathjax"]
exclude_patterns = ["_build"]
default_role = "literal"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator,Module,list,tuple,dict,object",
}
autodoc_typehints = "none"
numpydoc_show_class_members = False


def skip_routing_methods(app, what, name, member, skip, options):
    """scikit-learn writes their text, which links to its own manual."""
    is_request = name.startswith("set_") and name.endswith("_request")
    return True if is_request or name == "get_metadata_routing" else None


def setup(app):
    app.connect("autodoc-skip-member", skip_routing_methods)
