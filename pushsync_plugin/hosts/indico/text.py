"""Indico's descriptions and notes, as the plain text that their pages show."""

import re
from functools import cached_property

from indico.util.string import MarkExtension, TildeStrikeExtension, render_markdown
from markdown import Markdown

from pushsync_plugin.hosts.html import html_text

HTML, MARKDOWN = 1, 2

# Parsing costs more than all else in a record, and most descriptions have nothing to parse.
_MARKDOWN_SIGNS = re.compile(r"[*_`\[<>&#\\|~=]")


class PlainText:
    def __call__(self, source: str, render_mode: int) -> str:
        if render_mode == MARKDOWN and _MARKDOWN_SIGNS.search(source):
            source, render_mode = render_markdown(source, md=self._markdown.reset().convert), HTML
        if render_mode == HTML and ("<" in source or "&" in source):
            source = html_text(source)
        return source.strip()

    @cached_property
    def _markdown(self) -> Markdown:
        extensions = ["fenced_code", "tables", TildeStrikeExtension(), MarkExtension()]
        return Markdown(extensions=extensions)
