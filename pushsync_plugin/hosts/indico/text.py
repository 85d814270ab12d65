"""Indico's descriptions and notes, as the plain text that their pages show."""

import re

from indico.util.string import render_markdown
from pyromark import Markdown, Options

from pushsync_plugin.parsing.html import html_text

HTML, MARKDOWN = 1, 2

# Parsing costs more than all else in a record, and most descriptions have nothing to parse.
_MARKDOWN_SIGNS = re.compile(r"[*_`\[<>&#\\|~]")
# Indico's own parser takes ten times as long. Raw HTML passes, since only its text is kept.
_to_html = Markdown(options=Options.ENABLE_TABLES | Options.ENABLE_STRIKETHROUGH).html


def plain_text(source: str, render_mode: int) -> str:
    if render_mode == MARKDOWN and _MARKDOWN_SIGNS.search(source):
        # Indico's function keeps formulas from being read as Markdown.
        source, render_mode = render_markdown(source, md=_to_html), HTML
    if render_mode == HTML and ("<" in source or "&" in source):
        source = html_text(source)
    return source.strip()
