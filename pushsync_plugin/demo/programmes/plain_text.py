"""Abstracts come as plain text, Markdown or HTML. The site keeps plain text."""

import re
from html import unescape

_BLOCKS = "p|div|ul|ol|dl|h[1-6]|blockquote|pre|table|hr|section|figure|details"
_LINES = "br|li|dt|dd|tr"
_INLINE = (
    "a|abbr|b|big|center|cite|code|del|em|figcaption|font|i|iframe|img|ins|kbd|mark|o:p|q|s|small"
    "|span|strike|strong|sub|summary|sup|tbody|td|th|thead|tt|u"
)
# Only HTML's own tags, so that "vector<int>", "a <b and c> d" and "<name@example.org>" stay.
_ATTRIBUTES = r"""(?:\s++[\w:-]++\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'|[^\s<>]*+)[^<>]*+)?\s*+/?"""
_TAG = re.compile(rf"</?(?:({_BLOCKS})|({_LINES})|({_INLINE})){_ATTRIBUTES}>", re.IGNORECASE)
_UNSEEN = re.compile(
    r"<!--.*?(?:-->|\Z)|<(script|style)\b[^<>]*+>(?:(?!<\1).)*?</\1>", re.IGNORECASE | re.DOTALL
)
# With its semicolon, so that "?a=1&copy=2" stays.
_ENTITY = re.compile(r"&#?\w{1,32};")


def plain_text(text: str) -> str:
    text = _TAG.sub(_spacing, _UNSEEN.sub("", text))
    text = _ENTITY.sub(lambda entity: unescape(entity[0]), text)
    lines = "\n".join(line.strip() for line in text.splitlines())
    return re.sub(r"\n{3,}", "\n\n", lines).strip()


def _spacing(tag: re.Match[str]) -> str:
    block, _line, inline = tag.groups()
    if inline:
        return " " if inline.lower() in ("td", "th") else ""
    return "\n\n" if block else "" if tag[0].startswith("</") else "\n"
