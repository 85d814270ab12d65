"""Searching the `sqlite` agent's index for what a visitor typed."""

import re
import sqlite3
import string
import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from pushsync_plugin.errors import UsageError

LONGEST_QUERY = 1000
_LARGEST_INTEGER = 2**63 - 1

# FTS5 would take a whole sentence in these scripts for one word: Thai, Lao, Myanmar, Khmer, kana,
# Han, and Hangul, which joins particles to its words.
_SCRIPTS = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff"
    "\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
)
_UNSPACED = re.compile(f"([{_SCRIPTS}])")
_IN_WORD = rf"[^\W_{_SCRIPTS}]"
_WORD_EDGE = f"(?:(?<!{_IN_WORD})|(?!{_IN_WORD}))"
_NOT_IN_PHRASE = re.compile('["\0\ud800-\udfff]')

# In characters: how much of a field is looked through, and what is shown round its first match.
_LOOKED_THROUGH, _BEFORE, _AFTER = 50_000, 60, 180


class Part(NamedTuple):
    """A stretch of plain text, which a page escapes like any other."""

    text: str
    matched: bool


class Hit(NamedTuple):
    key: str
    type: str
    title: str
    url: str
    snippet: tuple[Part, ...]


def letters_of(*texts: str | None) -> str:
    """The lines in scripts without spaces, with each letter made a word."""
    unspaced = (text for text in texts if text and not text.isascii() and _UNSPACED.search(text))
    lines = (line for text in unspaced for line in text.splitlines() if _UNSPACED.search(line))
    return _spell_out("\n".join(lines))


def find(db: sqlite3.Connection, query: str, limit: int, offset: int) -> list[Hit]:
    """The records that hold every word, the best first."""
    if len(query) > LONGEST_QUERY:
        raise UsageError(f"A search may be at most {LONGEST_QUERY:,} characters long.")
    typed = dict.fromkeys(_NOT_IN_PHRASE.sub(" ", unicodedata.normalize("NFC", query)).split())
    words = [word.strip(string.punctuation) for word in typed if any(map(str.isalnum, word))]
    if not words:
        return []
    rows = db.execute(
        """SELECT key, type, title, url, description, substr(text, 1, ?), details
        FROM records_fts WHERE records_fts MATCH ? ORDER BY rank LIMIT ? OFFSET ?""",
        (
            _LOOKED_THROUGH,
            " ".join(f'"{_spell_out(word)}"' for word in words),
            max(limit, 0),
            min(max(offset, 0), _LARGEST_INTEGER),
        ),
    )
    choices = "|".join(re.escape(word.translate(_plain_letters())) for word in words)
    wanted = re.compile(f"{_WORD_EDGE}(?:{choices}){_WORD_EDGE}")
    return [
        Hit(key, kind or "", title or "", url or "", _snippet(wanted, [*texts, title]))
        for key, kind, title, url, *texts in rows
    ]


def _spell_out(text: str) -> str:
    return " ".join(filter(None, _UNSPACED.split(unicodedata.normalize("NFC", text))))


def _snippet(wanted: re.Pattern[str], fields: Sequence[str | None]) -> tuple[Part, ...]:
    """FTS5's own snippet() takes minutes on a long text in which a word is frequent."""
    texts = [field[:_LOOKED_THROUGH] for field in fields if field]
    for text in texts:
        if first := wanted.search(text.translate(_plain_letters())):
            return _parts(wanted, _excerpt(text, *first.span()))
    return _parts(wanted, _excerpt(texts[0], 0, 0)) if texts else ()


def _excerpt(text: str, start: int, end: int) -> str:
    before, after = text[:start], text[end:]
    if len(before) > _BEFORE:
        before = "…" + before[-_BEFORE:].split(" ", 1)[-1]
    if len(after) > _AFTER:
        after = (after[:_AFTER].rpartition(" ")[0] or after[:_AFTER]) + "…"
    return before + text[start:end] + after


def _parts(wanted: re.Pattern[str], text: str) -> tuple[Part, ...]:
    matches = wanted.finditer(text.translate(_plain_letters()))
    cuts = [0, *(place for match in matches for place in match.span()), len(text)]
    parts = (Part(text[cuts[n] : cuts[n + 1]], n % 2 == 1) for n in range(len(cuts) - 1))
    return tuple(part for part in parts if part.text)


@cache
def _plain_letters() -> list[str]:
    """A table that drops case and accents. Each letter stays one letter, so places are kept."""
    return [unicodedata.normalize("NFD", chr(code))[0].lower()[0] for code in range(0x2000)]
