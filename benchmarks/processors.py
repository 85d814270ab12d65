"""How fast files are read, and what a backfill costs beside that and as the site grows."""

import multiprocessing
import statistics
import tempfile
import time
from contextlib import closing
from functools import partial
from io import BytesIO
from pathlib import Path

import pypdfium2
from pypdf import PdfReader
from ZODB import DB
from ZODB.FileStorage import FileStorage

from benchmarks._sites import sample_site
from benchmarks.table import Row
from pushsync_plugin.demo.app import create_app
from pushsync_plugin.processing.text import TextExtractor
from pushsync_plugin.records import File, Record
from tests.receivers.debian import unpack

PAGES_A_FILE = 20
REPEATS = 3
CORES = 2
TEXT = "How we keep the search engine in step with the site, and what went wrong on the way. " * 5


def measure(scale):
    files = _real_pdfs(max(int(150 * scale), 8))
    yield _reading(files[::5])
    yield _backfill(files, write_back=False)
    yield _backfill(files, write_back=True)
    yield from _languages(scale)


def _real_pdfs(count):
    """The manuals of R, as Debian ships them, cut into files as long as a paper."""
    manuals = unpack("r-doc-pdf", needs=["dpkg"]) / "usr/share/R/doc/manual"
    files = []
    for path in [*sorted(manuals.glob("R-*.pdf")), manuals / "fullrefman.pdf"]:
        manual = pypdfium2.PdfDocument(path)
        for first in range(0, len(manual) - PAGES_A_FILE, PAGES_A_FILE):
            part = pypdfium2.PdfDocument.new()
            part.import_pages(manual, list(range(first, first + PAGES_A_FILE)))
            part.save(content := BytesIO())
            files.append(content.getvalue())
            if len(files) == count:
                return files
    return files


def _reading(files):
    def seconds(read):
        read(files[0])
        return _seconds(lambda: [read(content) for content in files])

    pairs = [(seconds(_with_pypdf), seconds(_with_processor)) for _ in range(REPEATS)]
    return _row("The processor text, pages of real PDFs a second", "pypdf", 6, files, pairs)


def _backfill(files, write_back):
    with multiprocessing.get_context("spawn").Pool(CORES) as pool:
        pool.map(_with_pdfium, files[:8], 1)
        _backfill_seconds(files[:8], write_back)
        alone = partial(pool.map, _with_pdfium, files, 1)
        pairs = [(_seconds(alone), _backfill_seconds(files, write_back)) for _ in range(REPEATS)]
    how = "with write-back" if write_back else "with no write-back, as in Indico and Plone"
    work = f"Backfill of real PDFs {how}, pages a second"
    return _row(work, f"PDFium alone in {CORES} processes", 0.7, files, pairs)


def _backfill_seconds(files, write_back):
    def upload(editor):
        for number, content in enumerate(files):
            editor.put(f"f{number}", {"type": "attachment", "title": "A paper", "parent": "all"})
            editor.attach(f"f{number}", "paper.pdf", "application/pdf", BytesIO(content))

    with sample_site(1) as host:
        host.edit(upload)
        if not write_back:
            host.writable_fields = lambda record_type: frozenset()
        settings = {"chain": "text", "parallel": CORES}
        host.manager.add_agent("chain", "processors", settings=settings)
        began = time.perf_counter()
        assert host.manager.run("chain").sent == len(files)
        return time.perf_counter() - began


def _row(work, against, target, files, pairs):
    ratios = [theirs / ours for theirs, ours in pairs]
    rate = len(files) * PAGES_A_FILE / statistics.median(ours for _, ours in pairs)
    detail = f"{rate:,.0f} pages a second; {min(ratios):.3g} to {max(ratios):.3g} in {REPEATS} runs"
    return Row(work, against, statistics.median(ratios), target, detail=detail)


def _seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _with_pypdf(content):
    return [page.extract_text() for page in PdfReader(BytesIO(content)).pages]


def _with_pdfium(content):
    return [page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(content)]


def _with_processor(content):
    file = File("paper.pdf", "application/pdf", len(content), "", partial(BytesIO, content))
    return TextExtractor().process(Record("key", "attachment", file=file))


def _languages(scale):
    size = max(int(2_000 * scale), 100)
    _site_of(10)  # Starts the child processes, which load the model.
    small, large = _site_of(size // 10), _site_of(size)
    yield Row(
        f"Backfill with write-back, time a record among {size:,}",
        f"among {size // 10:,}",
        large["chain"] / small["chain"],
        1.5,
        at_least=False,
        detail=f"{1 / large['chain']:,.0f} records a second",
    )
    yield Row(
        f"Export of {size:,} records that all have a result",
        "the same site with no chain",
        large["after"] / large["before"],
        None,
        at_least=False,
    )


def _site_of(size):
    """Seconds a record for each agent's first cycle."""
    talk = {"type": "contribution", "title": "A talk", "description": TEXT}
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(DB(FileStorage(f"{folder}/Data.fs", blob_dir=f"{folder}/blobs"))) as db,
    ):
        host = create_app(db, Path(folder)).extensions["pushsync"]
        host.edit(lambda editor: editor.put_all(talk | {"key": f"t{n}"} for n in range(size)))
        host.manager.enable()
        seconds = {}
        for name, kind in (("before", "sqlite"), ("chain", "processors"), ("after", "sqlite")):
            host.manager.add_agent(name, kind)
            db.cacheMinimize()
            began = time.perf_counter()
            assert host.manager.run(name).sent == size
            seconds[name] = (time.perf_counter() - began) / size
        return seconds
