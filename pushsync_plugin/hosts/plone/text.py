"""The plain text of rich text, of Volto's blocks and of other searchable fields."""

from collections.abc import Iterator, Mapping
from typing import Any

from plone.app.dexterity.textindexer.indexer import FakeView, get_field_widget
from plone.app.dexterity.textindexer.interfaces import IDexterityTextIndexFieldConverter
from plone.app.textfield.value import RichTextValue
from plone.restapi.blocks import visit_blocks
from plone.restapi.indexers import extract_text
from plone.z3cform import z2
from z3c.form.field import Field
from z3c.form.interfaces import IFormLayer
from zope.component import getMultiAdapter
from zope.globalrequest import getRequest

from pushsync_plugin.parsing.html import html_text

# Plone reads a paragraph from a copy that only Volto's editor writes, and a table not at all.
_SLATE_CONTENT = {"slate": "value", "slateTable": "table"}


def body_text(obj: Any, value: Any) -> str:
    if isinstance(value, RichTextValue):
        is_html = "html" in (value.mimeType or "text/html")
        return html_text(value.raw or "") if is_html else (value.raw or "").strip()
    if isinstance(value, Mapping):
        return "\n".join(filter(None, map(str.strip, _block_texts(obj, value))))
    return (value or "").strip()


def converted_text(obj: Any, field: Any) -> str:
    """As Plone indexes it: a choice, for example, by its label."""
    request = getRequest()
    z2.switch_on(FakeView(obj, request), request_layer=IFormLayer)
    try:
        widget = get_field_widget(obj, Field(field, interface=field.interface), request)
    except TypeError:
        return ""  # Plone, too, passes over a value that does not suit its field.
    return getMultiAdapter((obj, field, widget), IDexterityTextIndexFieldConverter).convert() or ""


def _block_texts(obj: Any, blocks: Mapping[str, Any]) -> Iterator[str]:
    layout = (getattr(obj, "blocks_layout", None) or {}).get("items", ())
    in_order = {name: blocks[name] for name in (*layout, *blocks) if name in blocks}
    for block in visit_blocks(obj, in_order):
        text = extract_text(block, obj, getRequest())
        yield text or _slate_text(block.get(_SLATE_CONTENT.get(block.get("@type"))))


def _slate_text(node: Any) -> str:
    if isinstance(node, list):
        is_line = any(isinstance(each, dict) and "text" in each for each in node)
        return ("" if is_line else " ").join(map(_slate_text, node))
    if isinstance(node, dict):
        parts = (node[name] for name in ("children", "rows", "cells", "value") if name in node)
        return _slate_text(node.get("text") or next(parts, None))
    return node if isinstance(node, str) else ""
