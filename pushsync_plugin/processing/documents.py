"""The text of each format other than PDF. The slower imports wait for a file that needs them."""

import re
from collections.abc import Iterator
from io import BytesIO
from typing import Any, BinaryIO
from urllib.parse import quote
from zipfile import ZIP_DEFLATED, ZipFile

from bs4.dammit import EncodingDetector, UnicodeDammit
from office_oxide import Document, OfficeOxideError

from pushsync_plugin.errors import RecordError
from pushsync_plugin.parsing.html import html_text

MOST_XML = 500_000_000
MOST_ROWS = 20_000

_WITH_TEXT = re.compile(r"(?i)(ml|\.htm|\.rels|^mimetype|^xl/(?!embeddings/).*\.bin)$")
_INLINE = (None, "text", "footnote_ref", "endnote_ref", "comment_ref")
_TEXT_AND_SPACES = ".//text() | .//text:s | .//text:tab | .//text:line-break"
_NOT_SHOWN = (
    *("office:annotation", "text:tracked-changes", "text:note-citation", "text:page-number"),
    *("office:binary-data", "svg:title", "svg:desc"),
)


def plain_text(content: BinaryIO) -> Iterator[str]:
    yield _decoded(content.read())


def web_page(content: BinaryIO) -> Iterator[str]:
    data = content.read()
    yield html_text(_decoded(data, EncodingDetector.find_declared_encoding(data, is_html=True)))


def _decoded(data: bytes, declared: str | None = None) -> str:
    """A byte order mark counts first. Windows-1252 is what Notepad calls ANSI in the West."""
    return UnicodeDammit(data, user_encodings=["utf-8", declared or "cp1252"]).unicode_markup or ""


def rich_text(content: BinaryIO) -> Iterator[str]:
    from striprtf.striprtf import rtf_to_text

    source = content.read().decode("latin-1")
    source = re.sub(r"[0-9a-fA-F\r\n]{1000,}", "", source)  # Pictures, which are slow to parse.
    # Readers skip a group that is marked \*, and tracked deletions must be skipped.
    yield rtf_to_text(re.sub(r"(?<!\\)\\deleted\b", r"\\*", source), errors="replace")


def e_book(content: BinaryIO) -> Iterator[str]:
    with _archive(content) as archive:
        names = archive.namelist()
        listing = "META-INF/encryption.xml"
        encrypted = archive.read(listing) if listing in names else b""
        for name in names:
            if name.lower().endswith(("html", ".htm")):
                if quote(name).encode() in encrypted:
                    raise RecordError("The book is encrypted.")
                with archive.open(name) as chapter:
                    yield from web_page(chapter)  # type: ignore[arg-type]


def open_document(content: BinaryIO) -> Iterator[str]:
    import odfdo

    body = odfdo.Document(_without_media(content)).body
    for hidden in body.get_elements("|".join(f"descendant::{tag}" for tag in _NOT_SHOWN)):
        hidden.delete()
    # A footnote or a text box lies within a paragraph, so the innermost are read first.
    texts = []
    for paragraph in reversed(body.get_elements("descendant::text:p|descendant::text:h")):
        texts.append("".join(map(_characters, paragraph.xpath(_TEXT_AND_SPACES))))
        paragraph.delete()
    yield from reversed(texts)


def _characters(node: object) -> str:
    return node if isinstance(node, str) else " "


def open_document_sheet(content: BinaryIO) -> Iterator[str]:
    yield from _cells(_without_media(content).getvalue())


def office_open_xml(content: BinaryIO, format_name: Any) -> Iterator[str]:
    yield from _microsoft_office(_without_media(content).getvalue(), format_name)


def office_2003(content: BinaryIO) -> Iterator[str]:
    data = content.read()
    if "EncryptedPackage".encode("utf-16-le") in data:  # Newer documents hide in this format.
        raise RecordError("The document has a password.")
    yield from _microsoft_office(data, "doc")  # The library finds out which of the three it is.


def _microsoft_office(data: bytes, format_name: Any) -> Iterator[str]:
    try:
        with Document.from_bytes(data, format_name) as document:
            is_workbook, sections = document.format in ("xls", "xlsx"), document.to_ir()["sections"]
    except OfficeOxideError as error:
        if re.search("password|encrypted", str(error)):
            raise RecordError("The document has a password.") from None
        raise
    if not is_workbook:
        yield "".join(_words(sections))
        return
    # For cells it will not do: it rounds numbers as they are shown, and ends after 10,000 rows.
    boxes = [e for s in sections for e in s["elements"] if e["type"] == "text_box"]
    charts = [s for s in sections if _holds_charts(s)]
    yield "".join(_words([boxes, charts]))
    yield from _cells(data)


def _holds_charts(section: dict[str, Any]) -> bool:
    """A sheet that is a chart, or the section in which the library gathers all others."""
    kind = section.get("sheet_kind")
    return kind == "chart" or (kind is None and section.get("title") == "Charts")


def _words(node: Any) -> Iterator[str]:
    """The text in office-oxide's outline of a document, whose plain text would include remarks."""
    if isinstance(node, list):
        for child in node:
            yield from _words(child)
    elif isinstance(node, dict) and "author" not in node and node.get("type") != "image":
        yield node.get("text", "")
        yield from _words([*node.values()])
        if node.get("type") not in _INLINE:
            yield "\n"


def _cells(data: bytes) -> Iterator[str]:
    from python_calamine import CalamineWorkbook

    workbook, values = CalamineWorkbook.from_filelike(BytesIO(data)), []
    for name in workbook.sheet_names:
        yield name
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        for number, row in enumerate(sheet.iter_rows() if sheet.height else ()):
            yield " ".join(cell for cell in row if isinstance(cell, str))
            if number < MOST_ROWS:
                values.append(" ".join(_shown(cell) for cell in row if not isinstance(cell, str)))
    yield from values  # Last, so that numbers crowd no words out of a text that is cut.


def _shown(value: object) -> str:
    # Excel shows 15 digits, and stores 0.1 as 0.10000000000000001.
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _archive(content: BinaryIO) -> ZipFile:
    archive = ZipFile(content)
    # zipfile reads no more of a part than its declared size.
    parts = (part for part in archive.infolist() if _WITH_TEXT.search(part.filename))
    if sum(part.file_size for part in parts) > MOST_XML:
        raise RecordError(f"The document unpacks to more than {MOST_XML:,} bytes of XML.")
    return archive


def _without_media(content: BinaryIO) -> BytesIO:
    """The libraries would load every picture and film, several times over."""
    copy = BytesIO()
    with _archive(content) as archive, ZipFile(copy, "w", ZIP_DEFLATED, compresslevel=1) as slim:
        for name in archive.namelist():
            slim.writestr(name, archive.read(name) if _WITH_TEXT.search(name) else b"")
    copy.seek(0)
    return copy
