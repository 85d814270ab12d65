import random
from contextlib import suppress
from functools import partial
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from pypdf import PageObject, PdfWriter

from pushsync_plugin.errors import RecordError
from pushsync_plugin.processing import office, text, workbook
from pushsync_plugin.processing.text import TextExtractor
from pushsync_plugin.records import File, Record

# LibreOffice 7.4 wrote these. The papers also hold a remark and a tracked deletion.
DOCUMENTS = {
    path.name: path.read_bytes() for path in Path(__file__).with_name("documents").iterdir()
}
WORDS = "Tidal turbines The efficient flow of water drives the blades. Größe & Привет"


def upload(content, name="slides.pdf", mime_type="application/octet-stream"):
    file = File(name, mime_type, len(content), "", partial(BytesIO, content))
    return Record("key", "attachment", file=file)


def text_of(content):
    return TextExtractor().process(upload(content))["text"]


def zipped(parts):
    with ZipFile(content := BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, data in parts.items():
            archive.writestr(name, data)
    return content.getvalue()


def encrypted(password):
    writer = PdfWriter(clone_from=BytesIO(DOCUMENTS["slides.pdf"]))
    writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(content := BytesIO())
    return content.getvalue()


@pytest.mark.parametrize("name", sorted(DOCUMENTS))
def test_a_document_gives_its_words_in_order_whatever_it_is_called(name):
    more = "".join(f" Slide {n}" for n in range(4, 12)) if name.startswith("slides") else ""
    assert TextExtractor.takes(upload(DOCUMENTS[name], name.upper()))
    expected = {"sheet.ods": f"S {WORDS}", "sheet.xlsx": f"{WORDS} S"}
    assert text_of(DOCUMENTS[name]).split() == expected.get(name, WORDS + more).split()


@pytest.mark.parametrize(
    ("record", "taken"),
    [
        (upload(b"x", "download", "Application/PDF; charset=binary"), True),
        (upload(b"x", "talk", "application/vnd.ms-powerpoint.presentation.macroEnabled.12"), True),
        (upload(b"x", "photo.png", "image/png"), False),
        (upload(b"x", "code.zip", "application/zip"), False),
        (upload(b"x", "old.ppt", "application/vnd.ms-powerpoint"), False),
        (upload(b""), False),
        (Record("key", "event"), False),
    ],
)
def test_other_files_are_left_alone(record, taken):
    assert TextExtractor.takes(record) == taken


def test_a_pdf_that_opens_without_a_password_is_read():
    assert text_of(encrypted("")).startswith("Tidal turbines")


def test_ligatures_and_soft_hyphens_do_not_hide_words():
    part = "<d><p><t>e\ufb03cient tur\xadbine</t><Fallback><p><t>again</t></p></Fallback></p></d>"
    assert text_of(zipped({"word/document.xml": part})) == "efficient turbine"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (DOCUMENTS["slides.pdf"][:5000], "PDF is damaged"),
        (DOCUMENTS["slides.pptx"][:5000], "document is damaged"),
        (encrypted("secret"), "PDF has a password"),
        (b"<html>Please log in</html>", "neither a PDF nor an office document"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "has a password, or is in the binary format"),
        (zipped({"notes.txt": "x"}), "no document in it"),
        (zipped({"content.xml": "<a><p>"}), "document is damaged"),
        (zipped({"META-INF/manifest.xml": "<manifest:encryption-data/>"}), "has a password"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_says_why(content, cause):
    with pytest.raises(RecordError, match=cause):
        text_of(content)


def test_a_document_cannot_pull_in_a_file_of_the_server(tmp_path):
    (secret := tmp_path / "secret").write_text("classified")
    part = f'<!DOCTYPE a [<!ENTITY e SYSTEM "{secret.as_uri()}">]><a><p>Before &e;</p></a>'
    assert text_of(zipped({"content.xml": part})) == "Before"


def test_a_long_text_is_cut_and_a_zip_bomb_is_refused(monkeypatch):
    document = zipped({"content.xml": f"<a>{'<p>word</p>' * 1000}</a>"})
    monkeypatch.setattr(text, "LONGEST_TEXT", 14)
    assert text_of(document) == "word\nword\nword"
    monkeypatch.setattr(office, "MOST_XML", 10_000)
    with pytest.raises(RecordError, match="unpacks to more than 10,000 bytes"):
        text_of(document)


@pytest.mark.parametrize("name", ["paper.docx", "paper.odt", "slides.pdf"])
def test_random_damage_gives_text_or_a_cause(name):
    chance, read = random.Random(1), 0
    for _ in range(40):
        content = bytearray(DOCUMENTS[name])
        for _ in range(3):
            content[chance.randrange(len(content))] = chance.randrange(256)
        with suppress(RecordError):
            read += bool(text_of(bytes(content)).encode())
    assert 0 < read < 40


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_sheet_s_own_text_is_found_after_many_numbers(encoding):
    numbers = "<c><v>1</v></c>" * 5_000
    cells = {1: numbers, 2: f"{numbers}<c><is><t>Total</t></is></c>"}
    parts = {
        f"xl/worksheets/sheet{n}.xml": f"<w>{c}</w>".encode(encoding) for n, c in cells.items()
    }
    assert text_of(zipped(parts)) == "Total"


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("About con-\ntainers here", "About containers here\ncon-tainers"),
        ("An open-\nsource tool", "An opensource tool\nopen-source"),
        ("con\xad\ntainers", "containers"),
        ("Jean-\nPierre on GPU-\nbased work", "Jean-Pierre on GPU-based work"),
        ("pages 10-\n12 -\nor so", "pages 10-\n12 -\nor so"),
    ],
)
def test_a_word_broken_at_the_end_of_a_pdf_s_line_is_whole(monkeypatch, page, expected):
    pages = iter([page])
    monkeypatch.setattr(PageObject, "extract_text", lambda _: next(pages, ""))
    assert text_of(DOCUMENTS["slides.pdf"]) == expected


def test_a_non_breaking_hyphen_is_a_hyphen():
    part = "<p><t>non</t><noBreakHyphen/><t>breaking</t></p>"
    assert text_of(zipped({"word/document.xml": part})) == "non-breaking"


@pytest.mark.parametrize("folder", ["ppt", "word", "xl"])
def test_a_chart_gives_its_title_and_labels(folder):
    part = """<chart><p><t>Sal</t><t>es</t></p><strCache><v>North</v><v>South</v></strCache>
    <numCache><v>1.5</v></numCache></chart>"""
    assert text_of(zipped({f"{folder}/charts/chart1.xml": part})) == "Sales\nNorth\nSouth"


@pytest.mark.parametrize(("from_1904", "day"), [(0, "2024-01-02"), (1, "2028-01-03")])
def test_a_workbook_gives_sheet_names_numbers_dates_and_results(monkeypatch, from_1904, day):
    monkeypatch.setattr(workbook, "MOST_ROWS", 2)
    parts = {
        "xl/workbook.xml": f'<w><workbookPr date1904="{from_1904}"/><sheet name="Budget"/></w>',
        "xl/sharedStrings.xml": "<si><t>invoice</t></si>",
        "xl/styles.xml": """<s><numFmts><numFmt numFmtId="164" formatCode="d/m/yy"/>
            <numFmt numFmtId="165" formatCode="[Red]0"/></numFmts>
            <cellXfs><xf numFmtId="165"/><xf numFmtId="164"/><xf numFmtId="14"/></cellXfs></s>""",
        "xl/worksheets/sheet1.xml": """<w><row><c t="s"><v>0</v></c><c><v>4711</v></c><c/>
            <c><v>0.10000000000000001</v></c><c t="str"><f>A9</f><v>paid</v></c></row>
            <row><c s="1"><v>45293</v></c><c s="2"><v>45293.9</v></c></row>
            <row><c><v>3</v></c></row></w>""",
    }
    assert text_of(zipped(parts)) == f"invoice\nBudget\n4711 0.1 paid\n{day} {day}"
