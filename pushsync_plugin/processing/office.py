"""The paragraphs of an Office Open XML or OpenDocument file, read as a stream."""

import re
from collections.abc import Iterator, Set
from typing import IO, Any
from zipfile import ZipFile

from lxml import etree

from pushsync_plugin.errors import RecordError
from pushsync_plugin.processing import workbook

MOST_XML = 500_000_000

_OPEN_DOCUMENT = "content.xml"
_ODF_SPREADSHEET = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}spreadsheet"
_ODF_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_SHEET = "xl/worksheets/sheet"
_PARTS = (
    "word/document",
    "word/footnotes",
    "word/endnotes",
    "word/header",
    "word/footer",
    "word/diagrams/data",
    "word/charts/chart",
    "ppt/slides/slide",
    "ppt/diagrams/data",
    "ppt/charts/chart",
    "ppt/notesSlides/notesSlide",
    "xl/sharedStrings",
    "xl/drawings/drawing",
    "xl/charts/chart",
    _SHEET,
    "content",
)
_PART = re.compile(rf"({'|'.join(_PARTS)})(\d{{0,9}})\.xml")
_PARAGRAPHS = frozenset({"p", "h", "si", "is"})
_CHART_LABEL = "v"
_CHARACTERS = {
    **dict.fromkeys(("br", "cr", "tab", "ptab", "s", "line-break"), " "),
    "noBreakHyphen": "-",
}
# Deleted text, remarks, pronunciation, second copies for old programs, slide numbers and pictures.
_SKIPPED = frozenset(
    {"tracked-changes", "moveFrom", "annotation", "rPh", "Fallback", "fld", "binary-data"}
    | {"note-citation", "page-number"}
    | {"numCache", "numLit"}  # The numbers that a chart plots.
)


def paragraphs(content: IO[bytes]) -> Iterator[str]:
    with ZipFile(content) as archive:
        if _is_encrypted(archive):
            raise RecordError("The document has a password.")
        parts = [match for name in archive.namelist() if (match := _PART.fullmatch(name))]
        if not parts and "[Content_Types].xml" not in archive.namelist():
            raise RecordError("The file is a ZIP archive with no document in it.")
        parts.sort(key=lambda part: (_PARTS.index(part[1]), int(part[2] or 0)))
        read = {part[0] for part in parts} | {workbook.WORKBOOK, workbook.STYLES}
        # zipfile reads no more of a part than its declared size.
        if sum(each.file_size for each in archive.infolist() if each.filename in read) > MOST_XML:
            raise RecordError(f"The document unpacks to more than {MOST_XML:,} bytes of XML.")
        for part in parts:
            if part[1] == _SHEET and not _has_own_text(archive, part[0]):
                continue
            with archive.open(part[0]) as xml:
                yield from _read(xml, _collector_for(part[0]))
        # Numbers come last, so that they crowd no words out of a text that is cut.
        yield from workbook.values(archive, (part[0] for part in parts if part[1] == _SHEET))


def _is_encrypted(archive: ZipFile) -> bool:
    if "META-INF/manifest.xml" not in archive.namelist():
        return False
    with archive.open("META-INF/manifest.xml") as manifest:
        return b":encryption-data" in manifest.read(100_000)


def _has_own_text(archive: ZipFile, sheet: str) -> bool:
    """Most sheets hold only numbers and references to shared strings, which are slow to parse."""
    with archive.open(sheet) as xml:
        seen = b""
        while block := xml.read(1 << 16):
            seen = seen[-2:] + block.replace(b"\0", b"")  # It may be UTF-16.
            if b"is>" in seen:
                return True
    return False


def _collector_for(part: str) -> "_Collector":
    if part == _OPEN_DOCUMENT:
        return _Collector(_PARAGRAPHS, _PARAGRAPHS)
    labels = {_CHART_LABEL} if "/charts/" in part else set()
    return _Collector({"t"} | labels, _PARAGRAPHS | labels)


def _read(xml: IO[bytes], collector: "_Collector") -> Iterator[str]:
    parser = etree.XMLParser(target=collector, resolve_entities=False, no_network=True)
    while block := xml.read(1 << 16):
        parser.feed(block)
        yield from collector.finished
        collector.finished.clear()
    parser.close()
    yield from collector.finished


class _Collector:
    """A target for lxml's parser. Text counts only inside the elements named in `holders`."""

    def __init__(self, holders: Set[str], paragraphs: Set[str]) -> None:
        self.finished: list[str] = []
        self._holders, self._paragraphs = holders, paragraphs
        self._in_spreadsheet = False
        self._pieces: list[str] = []
        self._holding = self._skipping = 0

    def start(self, tag: str, attributes: Any) -> None:
        if tag == _ODF_SPREADSHEET:
            self._in_spreadsheet = True
        elif self._in_spreadsheet and tag == f"{_ODF_TABLE}table":
            self.finished.append(attributes.get(f"{_ODF_TABLE}name", ""))
        self._cross(tag, 1)

    def end(self, tag: str) -> None:
        self._cross(tag, -1)

    def data(self, text: str) -> None:
        if self._holding and not self._skipping:
            self._pieces.append(text)

    def close(self) -> None:
        return None

    def _cross(self, tag: str, step: int) -> None:
        name = tag.rpartition("}")[2]
        if name in _SKIPPED:
            self._skipping += step
        elif self._skipping:
            return
        if name in self._holders:
            self._holding += step
        if name in _CHARACTERS and step > 0:
            self._pieces.append(_CHARACTERS[name])
        elif name in self._paragraphs and self._pieces:
            self.finished.append("".join(self._pieces))
            self._pieces.clear()
