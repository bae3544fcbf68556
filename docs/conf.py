"""Sphinx's settings. `make docs` builds the manual."""

import importlib.metadata
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "_extensions"))

project = "rushlight"
release = importlib.metadata.version(project)
extensions = ["myst_parser", "reference"]

myst_heading_anchors = 3
smartquotes = False  # docstrings quote the strings that arguments take
add_module_names = False
toc_object_entries_show_parents = "hide"
python_maximum_signature_line_length = 140

html_theme = "furo"
html_title = f"rushlight {release}"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_copy_source = html_show_copyright = html_show_sphinx = False
