"""Reads a catalog query's SearchableText as searches of the engine."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from plone.base.utils import munge_search_term
from Products.ZCatalog.query import IndexQuery
from Products.ZCTextIndex.ParseTree import ParseError, QueryError
from Products.ZCTextIndex.QueryParser import QueryParser
from zope.globalrequest import getRequest

INDEX = "SearchableText"

_INNER_WILDCARD = re.compile(r"\w[?*]+\w")
_PLAIN_WORD = re.compile(r"(?<!\S)(?!(?:AND|OR|NOT|and)\b)\w+(?!\S)")
_NEEDS_A_TREE = re.compile(r"\bOR\b|\bNOT\s*\(")
_MOST_SEARCHES = 40


def text_of(query: dict[str, Any]) -> str | None:
    """None for what the catalog must answer: no words, or a wildcard inside a word."""
    text = " ".join(IndexQuery(query, INDEX, ["query"]).keys or ())
    typed = getattr(getRequest(), "form", {}).get(INDEX)
    if isinstance(typed, str) and typed != text == munge_search_term(typed):
        # The search box has dropped the signs of "C++" and "-word". Keep only its stars.
        return _PLAIN_WORD.sub(r"\g<0>*", typed) if text else None
    return text if text.strip() and not _INNER_WILDCARD.search(text) else None


def as_words(text: str) -> str:
    """In the engine's syntax, which has no parentheses."""
    outside_quotes = r'(?=(?:[^"]*"[^"]*")*[^"]*$)'
    text = re.sub(rf"(?<!\S)NOT\s+{outside_quotes}", "-", text)
    return re.sub(rf'(?<!\S)(?:and|"and")(?!\S){outside_quotes}', "", text)


def evaluate(text: str, search: Callable[[str], Any]) -> Any:
    """Plone's own parser combines the answers to the parts of "(a AND b) OR c"."""
    if _NEEDS_A_TREE.search(text) and len(re.findall(r"\w+|\(", text)) <= _MOST_SEARCHES:
        with suppress(ParseError, QueryError):
            parts = _Parts(search)
            return QueryParser(parts).parseQuery(text).executeQuery(parts)
    return search(as_words(text))


class _Parts:
    """The parser's lexicon and index: each word or phrase goes to the engine as it stands."""

    def __init__(self, search: Callable[[str], Any]) -> None:
        self.search = search

    def parseTerms(self, text: str) -> list[str]:
        return [text.removeprefix("-")]

    def isGlob(self, word: str) -> bool:
        return False
