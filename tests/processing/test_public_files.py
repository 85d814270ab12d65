"""Files that other people made with their own programs, as Debian's packages ship them."""

import gzip

import pytest

from pushsync_plugin.processing.text import TextExtractor
from tests.processing.uploads import upload
from tests.receivers.debian import unpack

pytestmark = pytest.mark.outside

SHEETS = "usr/lib/R/site-library/readxl/extdata"
OFFICE = "usr/share/doc/r-cran-officer/tests/testthat/docs_dir"
POLICY = "usr/share/doc/debian-policy"
FILES = {
    "r-cran-readxl": {
        f"{SHEETS}/deaths.xls": ("Zsa Zsa Gábor", "1947-01-08"),
        f"{SHEETS}/deaths.xlsx": ("Zsa Zsa Gábor", "1947-01-08"),
    },
    "r-cran-officer": {
        f"{OFFICE}/table-complex.docx.gz": ("A table that", "hello world"),
        f"{OFFICE}/table-complex.pptx.gz": ("Header 1", "line of text"),
    },
    "debian-policy": {
        f"{POLICY}/{name}": ("maintainer scripts", "idempotent")
        for name in (
            "policy.pdf.gz",
            "policy.epub",
            "policy.txt.gz",
            "policy.html/ch-maintainerscripts.html",
        )
    },
}


@pytest.mark.parametrize("package", FILES)
def test_each_file_gives_its_words(package):
    root = unpack(package, needs=["dpkg"])
    for name, phrases in FILES[package].items():
        content = (root / name).read_bytes()
        if name.endswith(".gz"):
            content, name = gzip.decompress(content), name.removesuffix(".gz")
        text = TextExtractor().process(upload(content, name))["text"]
        assert [phrase for phrase in phrases if phrase not in text] == [], name
