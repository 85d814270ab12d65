"""Reads a catalog query's SearchableText as searches of the engine."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from plone.base.utils import munge_search_term
from Products.ZCatalog.query import IndexQuery
from Products.ZCTextIndex.ParseTree import ParseError, QueryError
from Products.ZCTextIndex.QueryParser import QueryParser
from zope.globalrequest import getRequest

from pushsync_plugin.fulltext.finder import FEW

Search = Callable[[str, bool], Any]
"""Takes words and whether they may be widened, and gives scores by row."""

INDEX = "SearchableText"

_INNER_WILDCARD = re.compile(r"\w[?*]+\w")
_PLAIN_WORD = re.compile(r"(?<!\S)(?<!\bNOT )(?!(?:AND|OR|NOT|and)\b)\w+(?!\S)")
_NEEDS_A_TREE = re.compile(r"\bOR\b|\bNOT\s*\(")
_MOST_SEARCHES = 40


class _Munged(str):
    typed: str


def munging(munge: Callable[..., str], builder: Any, typed: str) -> str:
    """Collections and `@querystring-search` pass the words on in no other way."""
    munged = _Munged(munge(builder, typed))
    munged.typed = typed
    return munged


def text_of(query: dict[str, Any]) -> str | None:
    """None for what the catalog must answer: no words, or a wildcard inside a word."""
    keys = IndexQuery(query, INDEX, ["query"]).keys or [""]
    text = " ".join(keys)
    typed = getattr(keys[0], "typed", None) or getattr(getRequest(), "form", {}).get(INDEX)
    if isinstance(typed, str) and typed != text == munge_search_term(typed):
        # The search box has dropped the signs of "C++" and "-word". Keep only its stars.
        return _PLAIN_WORD.sub(r"\g<0>*", " ".join(typed.split())) if text else None
    return text if text.strip() and not _INNER_WILDCARD.search(text) else None


def as_words(text: str) -> str:
    """In the engine's syntax, which has no parentheses."""
    outside_quotes = r'(?=(?:[^"]*"[^"]*")*[^"]*$)'
    text = re.sub(rf"(?<!\S)NOT\s+{outside_quotes}", "-", text)
    return re.sub(rf'(?<!\S)(?:and|"and")(?!\S){outside_quotes}', "", text)


def evaluate(text: str, search: Search) -> Any:
    """Plone's own parser combines the answers to the parts of "(a AND b) OR c"."""
    if tree := _tree_of(text):
        with suppress(QueryError):
            found = tree.executeQuery(_Index(search, widened=()))
            if len(found) < FEW:  # What is excluded is never widened.
                return tree.executeQuery(_Index(search, widened=tree.terms()))
            return found
    return search(as_words(text), True)


def words_to_mark(text: str) -> str:
    """A search of the engine that finds all that `evaluate` does, for their snippets."""
    tree = _tree_of(text)
    return " OR ".join(tree.terms()) if tree else as_words(text)


def _tree_of(text: str) -> Any:
    """None for a text that the engine takes whole, or that does not parse."""
    if _NEEDS_A_TREE.search(text) and len(re.findall(r"\w+|\(", text)) <= _MOST_SEARCHES:
        with suppress(ParseError):
            return QueryParser(_Lexicon()).parseQuery(text)
    return None


class _Lexicon:
    """Each word or phrase goes to the engine as it stands."""

    def parseTerms(self, text: str) -> list[str]:
        return [text.removeprefix("-")]

    def isGlob(self, word: str) -> bool:
        return False


class _Index:
    def __init__(self, search: Search, widened: Collection[str]) -> None:
        self._search, self._widened = search, widened

    def search(self, part: str) -> Any:
        return self._search(part, part in self._widened)
