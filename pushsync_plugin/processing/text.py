"""The processor "text": what a PDF or an office document says."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import PurePath
from typing import BinaryIO

from pypdf import PdfReader
from pypdf.errors import FileNotDecryptedError

from pushsync_plugin.errors import RecordError, describe
from pushsync_plugin.processing import office
from pushsync_plugin.processing.base import Processor
from pushsync_plugin.records import Record

LONGEST_TEXT = 1_000_000

_SUFFIXES = re.compile(r"\.(pdf|(doc|dot|ppt|pps|pot|xls|xlt)[xm]|o[dt][tpsg])")
_MIME_TYPES = re.compile(
    r"application/((x-)?pdf|vnd\.openxmlformats-officedocument\.|vnd\.ms-.*macroenabled"
    r"|vnd\.oasis\.opendocument\.(text|presentation|spreadsheet|graphics))"
)
# Controls, soft hyphens, halves of surrogate pairs, and what XML forbids.
_UNPRINTABLE = re.compile("[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\ud800-\udfff\ufffe\uffff]")
_BROKEN_WORD = re.compile(r"\b([^\W\d_]+)([-\u2010\xad]) *\r?\n *([^\W\d_]+)")


class TextExtractor(Processor):
    title = "The text of PDF, Office Open XML and OpenDocument files"
    reads = ("file",)
    writes = ("text",)

    @classmethod
    def takes(cls, record: Record) -> bool:
        if not (file := record.file) or not file.size:
            return False
        suffix, mime_type = PurePath(file.name.strip()).suffix, file.mime_type.strip()
        return bool(_SUFFIXES.fullmatch(suffix.lower()) or _MIME_TYPES.match(mime_type.lower()))

    def process(self, record: Record) -> dict[str, str]:
        assert record.file
        lines, length = [], 0
        with record.file.open() as content:
            for piece in _pieces(content):
                # NFKC turns a typesetter's ligatures back into the letters that people search for.
                plain = unicodedata.normalize("NFKC", _UNPRINTABLE.sub("", piece))
                for line in filter(None, (" ".join(line.split()) for line in plain.splitlines())):
                    lines.append(line)
                    length += len(line) + 1
                if length > LONGEST_TEXT:
                    break
        return {"text": "\n".join(lines)[:LONGEST_TEXT]}


def _pieces(content: BinaryIO) -> Iterator[str]:
    """The kind of file is told by its content, since uploads are often misnamed."""
    start = content.read(1024)
    content.seek(0)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise RecordError("The file has a password, or is in the binary format of Office 2003.")
    zipped = start.startswith(b"PK")
    if not zipped and b"%PDF-" not in start:
        raise RecordError("The file is neither a PDF nor an office document, despite its name.")
    try:
        if zipped:
            yield from office.paragraphs(content)
        else:
            yield from (_rejoined(page.extract_text()) for page in PdfReader(content).pages)
    except FileNotDecryptedError:
        raise RecordError("The PDF has a password.") from None
    except (RecordError, MemoryError):
        raise
    except Exception as error:
        kind = "document" if zipped else "PDF"
        raise RecordError(f"The {kind} is damaged: {describe(error)}") from error


def _rejoined(page: str) -> str:
    """Only a dictionary tells "con-tainers" from "open-source", so such forms follow the page."""
    hyphenated = []

    def rejoin(broken: re.Match[str]) -> str:
        head, hyphen, tail = broken.groups()
        if hyphen != "\xad":
            if head[-1].isupper() != tail[0].isupper():
                return f"{head}-{tail}"
            hyphenated.append(f"{head}-{tail}")
        return head + tail

    joined = _BROKEN_WORD.sub(rejoin, page)
    return f"{joined}\n{' '.join(hyphenated)}"
