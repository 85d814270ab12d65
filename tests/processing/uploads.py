"""Small documents, written by LibreOffice 7.4, Chromium, XlsxWriter and python-pptx.

The papers also hold a remark and a tracked deletion.
"""

import gzip
from functools import partial
from io import BytesIO
from pathlib import Path

from pushsync_plugin.records import File, Record

DOCUMENTS = {
    path.name.removesuffix(".gz"): gzip.decompress(data) if path.suffix == ".gz" else data
    for path in sorted(Path(__file__).with_name("documents").iterdir())
    for data in [path.read_bytes()]
}


def file_of(content, name="slides.pdf", mime_type="application/octet-stream", digest=""):
    return File(name, mime_type, len(content), digest, partial(BytesIO, content))


def upload(*arguments):
    return Record("key", "attachment", file=file_of(*arguments))
