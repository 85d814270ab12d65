"""The setting that all agents that search have."""

import re

from zope.schema import TextLine

from pushsync_plugin.errors import UsageError
from pushsync_plugin.fields import Schema
from pushsync_plugin.fulltext.analysis import STEMMERS, language_code

_CODES = {name: code for code, name in STEMMERS.items()}


class Language(TextLine):
    """A language's code, or the English name of one whose words are stemmed."""

    def parse(self, text: str) -> str:
        if code := _CODES.get(text.lower()):
            return code
        if not re.fullmatch("[a-z]{2,3}(@.+)?", language_code(text)):
            raise UsageError(f'"{text}" is no code of a language, such as en, de or pt-BR.')
        return text


class ISearchSettings(Schema):
    language: str = Language(
        title="Language",
        description="The language of records that name none, as a code such as en or de. "
        "It decides which forms of a word are found.",
        default="en",
    )
