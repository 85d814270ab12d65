"""Searching the `sqlite` agent's index for what a visitor typed."""

import re
import sqlite3
import unicodedata
from typing import NamedTuple

from pushsync_plugin.errors import UsageError

LONGEST_QUERY = 1000
_LARGEST_INTEGER = 2**63 - 1

# FTS5 would take a whole sentence in these scripts for one word: Thai, Lao, Myanmar, Khmer, kana,
# Han, and Hangul, which joins particles to its words.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff"
    "\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af])"
)
_NOT_IN_PHRASE = re.compile('["\0\ud800-\udfff]')
_GAP = "\u200b"
_MARK = "\x02"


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
    words = dict.fromkeys(_NOT_IN_PHRASE.sub(" ", query).split())
    phrases = [f'"{_spell_out(word)}"' for word in words if any(map(str.isalnum, word))]
    if not phrases:
        return []
    rows = db.execute(
        """SELECT key, type, title, url, snippet(records_fts, -1, ?1, ?1, '…', 32)
        FROM records_fts WHERE records_fts MATCH ?2 ORDER BY rank LIMIT ?3 OFFSET ?4""",
        (_MARK, " ".join(phrases), max(limit, 0), min(max(offset, 0), _LARGEST_INTEGER)),
    )
    return [
        Hit(key, kind or "", title or "", url or "", _parts(snippet or ""))
        for key, kind, title, url, snippet in rows
    ]


def _spell_out(text: str) -> str:
    return _GAP.join(filter(None, _UNSPACED.split(unicodedata.normalize("NFC", text))))


def _parts(snippet: str) -> tuple[Part, ...]:
    stretches = enumerate(snippet.replace(_GAP, "").split(_MARK))
    return tuple(Part(text, place % 2 == 1) for place, text in stretches if text)
