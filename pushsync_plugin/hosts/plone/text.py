"""The plain text of rich text and of Volto's blocks."""

from collections.abc import Iterator, Mapping
from typing import Any

from plone.app.textfield.value import RichTextValue
from plone.restapi.blocks import visit_blocks
from plone.restapi.indexers import extract_text
from zope.globalrequest import getRequest

from pushsync_plugin.hosts.html import html_text

# Plone reads a paragraph from a copy that only Volto's editor writes, and a table not at all.
_SLATE_CONTENT = {"slate": "value", "slateTable": "table"}


def body_text(obj: Any, value: Any) -> str:
    if isinstance(value, RichTextValue):
        is_html = "html" in (value.mimeType or "text/html")
        return html_text(value.raw or "") if is_html else (value.raw or "").strip()
    if isinstance(value, Mapping):
        return "\n".join(filter(None, map(str.strip, _block_texts(obj, value))))
    return (value or "").strip()


def _block_texts(obj: Any, blocks: Mapping[str, Any]) -> Iterator[str]:
    layout = (getattr(obj, "blocks_layout", None) or {}).get("items", ())
    in_order = {name: blocks[name] for name in (*layout, *blocks) if name in blocks}
    for block in visit_blocks(obj, in_order):
        text = extract_text(block, obj, getRequest())
        yield text or _slate_text(block.get(_SLATE_CONTENT.get(block.get("@type"))))


def _slate_text(node: Any) -> str:
    if isinstance(node, list):
        is_line = any("text" in each for each in node)
        return ("" if is_line else " ").join(map(_slate_text, node))
    if isinstance(node, dict):
        parts = (node[name] for name in ("children", "rows", "cells", "value") if name in node)
        return node.get("text") or _slate_text(next(parts, None))
    return ""
