"""Kinds of setting that zope.schema lacks. Use its Password for secrets."""

import re
from typing import Any
from urllib.parse import urlsplit

from zope import schema

from pushsync_plugin.errors import UsageError


class Seconds(schema.Float):
    """A duration, typed as 30, 0.5 or 5m."""


class ByteSize(schema.Int):
    """A size, typed as 5000 or 5 MB."""


class DataPath(schema.TextLine):
    """A file or folder. Through the web it must lie inside the plugin's data folder."""


class Address(schema.TextLine):
    """A URL with no password in it, since addresses are shown and logged."""

    def __init__(self, *, schemes: tuple[str, ...] = ("http", "https"), **options: Any) -> None:
        self.schemes = schemes
        super().__init__(**options)

    def constraint(self, value: str) -> bool:
        expected = " or ".join(f"{scheme}://" for scheme in self.schemes)
        try:
            parts = urlsplit(value)
            valid = parts.scheme in self.schemes and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or re.search(r"\s", value):
            raise UsageError(f"It must be a full address that starts with {expected}.")
        if parts.username or parts.password:
            raise UsageError("Give the user name and password as settings, not in the address.")
        return True


class Words(schema.Tuple):
    """Several values, typed with commas, semicolons or line breaks between them."""

    separators = re.compile(r"[,;\r\n]")
    joiner = ", "

    def __init__(self, *, choices: tuple[str, ...] = (), **options: Any) -> None:
        self.choices = choices
        defaults = {"value_type": schema.TextLine(), "default": (), "required": False}
        super().__init__(**defaults | options)


class Lines(Words):
    """Several values that may hold commas, typed with semicolons or line breaks between them."""

    separators = re.compile(r"[;\r\n]")
    joiner = "; "
