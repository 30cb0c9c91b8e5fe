"""Sphinx settings. Build the site with ``sphinx-build -W docs docs/_build``."""

import inspect
import re
import textwrap

import sklearn_noisy

project = "sklearn_noisy"
release = sklearn_noisy.__version__
extensions = [
    "matplotlib.sphinxext.plot_directive",
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
]
exclude_patterns = ["_build"]
default_role = "py:obj"

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

add_module_names = False
autodoc_default_options = {"members": True, "inherited-members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autosummary_generate = False
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

plot_formats = [("png", 150)]
plot_html_show_formats = plot_html_show_source_link = False
plot_apply_rcparams = True
plot_rcparams = {"figure.constrained_layout.use": True, "font.size": 9}


def plots_as_rst(app, page, source):
    """Hand ``{plot}`` blocks to the reStructuredText parser, the only one that can run them."""

    def rewrite(block):
        # Each block is parsed alone, so inline code would always be the page's first plot.
        name = "" if block[1] else f":filename-prefix: {page}-{block.start()}\n"
        body = textwrap.indent(name + block[2], "   ")
        return f"```{{eval-rst}}\n.. plot::{block[1]}\n{body}```"

    source[0] = re.sub(r"(?ms)^```\{plot\}(.*?)\n(.*?)^```", rewrite, source[0])


def escape_shapes(app, kind, name, documented, options, lines):
    """In a type such as ``shape (*n_levels, n_features_in_)``, nothing is markup."""
    for place, line in enumerate(lines):
        head, colon, type_ = line.partition(" : ")
        if not line.startswith((" ", ">>>")):
            lines[place] = head + colon + re.sub(r"\*|_\b", r"\\\g<0>", type_)


def skip_member(app, scope, name, member, skip, options):
    """Of a class, list the methods written here. Its docstring covers its attributes."""
    if scope == "module":
        return None
    is_ours = str(getattr(member, "__module__", "")).startswith(project)
    return skip or not (inspect.isroutine(member) and is_ours)


def setup(app):
    app.connect("source-read", plots_as_rst)
    app.connect("autodoc-process-docstring", escape_shapes, priority=100)  # Before numpydoc.
    app.connect("autodoc-skip-member", skip_member)
