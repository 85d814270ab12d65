"""What an Excel workbook holds besides text: sheet names, numbers, dates and formulas' results."""

import re
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from itertools import islice
from typing import Any
from zipfile import ZipFile

from lxml import etree

MOST_ROWS = 20_000
WORKBOOK, STYLES = "xl/workbook.xml", "xl/styles.xml"

_BUILT_IN_DATES = frozenset(map(str, (14, 15, 16, 17, 22)))
_LITERALS = re.compile(r'"[^"]*"|\[[^\[\]]*\]|\\.')


def values(archive: ZipFile, sheets: Iterable[str]) -> Iterator[str]:
    day_zero = date(1899, 12, 30)
    for element in _elements(archive, WORKBOOK, "{*}workbookPr", "{*}sheet"):
        if element.get("date1904") in ("1", "true"):
            day_zero = date(1904, 1, 1)
        yield element.get("name", "")
    date_styles = _date_styles(archive)
    for sheet in sheets:
        for row in islice(_elements(archive, sheet, "{*}row"), MOST_ROWS):
            yield " ".join(
                _shown(cell, day_zero if cell.get("s", "0") in date_styles else None)
                for cell in row.iterfind("{*}c")
            )


def _shown(cell: Any, day_zero: date | None) -> str:
    kind = cell.get("t", "n")
    if kind not in ("n", "str", "d"):
        return ""
    value: str = cell.findtext("{*}v", "")
    if kind != "n":
        return value
    try:
        number = float(value)
        # Excel shows 15 digits, and stores 0.1 as 0.10000000000000001.
        return str(day_zero + timedelta(number)) if day_zero else f"{number:.15g}"
    except (ValueError, OverflowError):
        return value


def _date_styles(archive: ZipFile) -> set[str]:
    """A date is a count of days, which only its style tells from a number."""
    formats, styles = set(_BUILT_IN_DATES), set()
    for element in _elements(archive, STYLES, "{*}numFmts", "{*}cellXfs"):
        for number, entry in enumerate(element):
            if re.search("[dy]", _LITERALS.sub("", entry.get("formatCode", "").lower())):
                formats.add(entry.get("numFmtId"))
            elif "formatCode" not in entry.attrib and entry.get("numFmtId") in formats:
                styles.add(str(number))
    return styles


def _elements(archive: ZipFile, part: str, *tags: str) -> Iterator[Any]:
    if part in archive.namelist():
        with archive.open(part) as xml:
            for _, element in etree.iterparse(xml, tag=tags, resolve_entities=False):
                yield element
                element.clear()
