"""The paragraphs of an Office Open XML or OpenDocument file, read as a stream."""

import re
from collections.abc import Iterator
from typing import IO, Any
from zipfile import ZipFile

from lxml import etree

from pushsync_plugin.errors import RecordError

MOST_XML = 500_000_000

_OPEN_DOCUMENT = "content.xml"
_SHEET = "xl/worksheets/sheet"
_PARTS = (
    "word/document",
    "word/footnotes",
    "word/endnotes",
    "word/header",
    "word/footer",
    "ppt/slides/slide",
    "ppt/diagrams/data",
    "ppt/notesSlides/notesSlide",
    "xl/sharedStrings",
    _SHEET,
    "content",
)
_PART = re.compile(rf"({'|'.join(_PARTS)})(\d{{0,9}})\.xml")
_PARAGRAPHS = frozenset({"p", "h", "si", "is"})
_SPACES = frozenset({"br", "cr", "tab", "s", "line-break"})
# Deleted text, remarks, pronunciation, second copies for old programs, slide numbers and pictures.
_SKIPPED = frozenset(
    {"tracked-changes", "moveFrom", "annotation", "rPh", "Fallback", "fld", "binary-data"}
    | {"note-citation", "page-number"}
)


def paragraphs(content: IO[bytes]) -> Iterator[str]:
    with ZipFile(content) as archive:
        if _is_encrypted(archive):
            raise RecordError("The document has a password.")
        parts = [match for name in archive.namelist() if (match := _PART.fullmatch(name))]
        if not parts and "[Content_Types].xml" not in archive.namelist():
            raise RecordError("The file is a ZIP archive with no document in it.")
        # zipfile reads no more of a part than its declared size.
        if sum(archive.getinfo(part[0]).file_size for part in parts) > MOST_XML:
            raise RecordError(f"The document unpacks to more than {MOST_XML:,} bytes of XML.")
        for part in sorted(parts, key=lambda part: (_PARTS.index(part[1]), int(part[2] or 0))):
            if part[1] == _SHEET and not _has_own_text(archive, part[0]):
                continue
            with archive.open(part[0]) as xml:
                yield from _read(xml, part[0] == _OPEN_DOCUMENT)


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


def _read(xml: IO[bytes], open_document: bool) -> Iterator[str]:
    collector = _Collector(_PARAGRAPHS if open_document else frozenset({"t"}))
    parser = etree.XMLParser(target=collector, resolve_entities=False, no_network=True)
    while block := xml.read(1 << 16):
        parser.feed(block)
        yield from collector.finished
        collector.finished.clear()
    parser.close()
    yield from collector.finished


class _Collector:
    """A target for lxml's parser. Text counts only inside the elements named in `holders`."""

    def __init__(self, holders: frozenset[str]) -> None:
        self.finished: list[str] = []
        self._holders = holders
        self._pieces: list[str] = []
        self._holding = self._skipping = 0

    def start(self, tag: str, _attributes: Any) -> None:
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
        if name in _SPACES:
            self._pieces.append(" ")
        elif name in _PARAGRAPHS and self._pieces:
            self.finished.append("".join(self._pieces))
            self._pieces.clear()
