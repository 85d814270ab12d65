"""Turns text into the terms that are indexed and searched for. An engine only splits at spaces.

A text's terms are its folded words in their order, and then their other forms: the stems, which
carry their language so that they match no word, and compounds such as "opensource" and "c++".
"""

import re
import unicodedata
from functools import cache, lru_cache

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

from pushsync_plugin.fulltext.folding import UNSPACED_SCRIPTS, fold

STEMMERS = {
    **{"ar": "arabic", "da": "danish", "de": "german", "el": "greek", "en": "english"},
    **{"es": "spanish", "fi": "finnish", "fr": "french", "hu": "hungarian", "it": "italian"},
    **{"nb": "norwegian", "nl": "dutch", "nn": "norwegian", "no": "norwegian"},
    **{"pt": "portuguese", "ro": "romanian", "ru": "russian", "sv": "swedish", "ta": "tamil"},
    **{"tr": "turkish"},
}
LONGEST_WORD = 64
BETWEEN_VALUES = " \0 "
"""It becomes a term of its own, so that no phrase runs from one value into the next."""

_GAP = "|"
_MOST_REMEMBERED = 100_000
_UNSPACED = re.compile(f"[{UNSPACED_SCRIPTS}]")
_SIGNED = re.compile(r"(?<![^\W_])[a-z]{1,12}(?:\+\+|#)(?![a-z])")
_PLURAL_OF_INITIALS = re.compile(r"(?<=[A-Z]{2})s\b")
_JOINER = re.compile("(?<=.)[-\u2010\u2011'\u2019.](?=.)")


@cache
def word_pattern() -> re.Pattern[str]:
    """Letters and digits with their marks, or one letter of a script without spaces."""
    # Python's \w leaves out marks, such as the vowels of Hindi.
    characters = map(chr, range(0x300, 0x12000))
    marks = "".join(each for each in characters if unicodedata.category(each)[0] == "M")
    letter = f"[^\\W_{UNSPACED_SCRIPTS}]"
    return re.compile(f"{letter}+(?:[{marks}]+{letter}*)*|(?=\\w)[{UNSPACED_SCRIPTS}][{marks}]*")


def words_of(text: str) -> list[str]:
    # Folding leaves half-width kana apart from their voicing marks.
    folded = unicodedata.normalize("NFC", fold(unicodedata.normalize("NFC", text)))
    return [word[:LONGEST_WORD] for word in word_pattern().findall(folded)]


def is_unspaced(word: str) -> bool:
    return bool(_UNSPACED.match(word))


def signed_words(token: str) -> list[str]:
    """Names such as "c++" and "c#", which mean something else without their signs."""
    return _SIGNED.findall(fold(token))


def compounds(token: str) -> list[str]:
    """What hyphens, dots or apostrophes hold together, as one word."""
    joined = _JOINER.sub("", token)
    apart = words_of(token) if joined != token else None
    return [word for word in words_of(joined) if word not in apart] if apart else []


def stems(token: str, language: str) -> list[str]:
    if language not in STEMMERS:
        return []
    token = _PLURAL_OF_INITIALS.sub("", token)  # Stemmers leave "GPUs" and "SDKs" as they are.
    if token.isascii() and token.isalpha():
        found = _stemmer(language).analyze(token[:LONGEST_WORD].lower())
        return [f"_{language}_{fold(stem)}" for stem in found]
    # Stemmers know endings by their accents, which visitors may or may not type.
    spelt = word_pattern().findall(unicodedata.normalize("NFC", token.lower()))
    words = dict.fromkeys([*words_of(token), *compounds(token), *spelt])
    stemmable = (word for word in words if word.isalpha() and not is_unspaced(word))
    found = _stemmer(language).analyze(" ".join(word[:LONGEST_WORD] for word in stemmable))
    return [f"_{language}_{stem}" for stem in dict.fromkeys(fold(" ".join(found)).split())]


@lru_cache
def language_code(language: str) -> str:
    """The language without its region, such as "pt" for "pt-BR"."""
    return language.strip().lower().replace("_", "-").partition("-")[0]


def terms_of(text: str, language: str) -> str:
    """All terms of a text, with a space after each. `BETWEEN_VALUES` may part its values."""
    known = _analysed_in(language if language in STEMMERS else "")
    pairs = list(map(known.__getitem__, text.split()))
    return "".join([words for words, _ in pairs] + [forms for _, forms in pairs])


class _Analysed(dict[str, tuple[str, str]]):
    """Each token's words and other forms. Most recur, so a text costs little more than a split."""

    def __init__(self, language: str) -> None:
        self._language = language

    def __missing__(self, token: str) -> tuple[str, str]:
        if token.isascii() and token.isalnum():
            words, spellings = [token[:LONGEST_WORD].lower()], []
        else:
            words = [_GAP] if token == "\0" else words_of(token)
            spellings = compounds(token) + signed_words(token)
        forms = stems(token, self._language) + spellings
        pair = " ".join([*words, ""]), " ".join([*forms, ""])
        if len(self) >= _MOST_REMEMBERED:
            self.clear()
        if len(token) <= LONGEST_WORD:
            self[token] = pair
        return pair


_analysed_in = cache(_Analysed)


@cache
def _stemmer(language: str) -> TextAnalyzer:
    builder = TextAnalyzerBuilder(Tokenizer.whitespace())
    if language == "en":  # Words such as "the" have no other forms, and are a third of a text.
        builder = builder.filter(Filter.stopword("english"))
    return builder.filter(Filter.stemmer(STEMMERS[language])).build()
