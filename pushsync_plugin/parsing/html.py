"""The text that a piece of HTML shows, with a line for each block."""

from lxml import etree

_BLOCK_TAGS = (
    *("p", "div", "br", "hr", "pre", "blockquote", "address", "figure", "figcaption", "section"),
    *("h1", "h2", "h3", "h4", "h5", "h6", "li", "dt", "dd", "td", "th", "caption", "summary"),
    *("title", "article", "aside", "header", "footer", "main", "nav", "option", "button", "legend"),
)
_PARSER = etree.HTMLParser(encoding="utf-8", huge_tree=True)  # lxml lets threads take turns.


def html_text(html: str) -> str:
    root = etree.HTML(html.encode(), _PARSER)
    if root is None:
        return ""
    etree.strip_elements(root, "script", "style", "template", with_tail=False)
    for block in root.iter(*_BLOCK_TAGS):
        block.text, block.tail = f"\n{block.text or ''}", f"\n{block.tail or ''}"
    lines = etree.tostring(root, method="text", encoding=str).split("\n")
    return "\n".join(filter(None, map(str.strip, lines)))
