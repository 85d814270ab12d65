import pytest

from pushsync_plugin.errors import SettingError
from tests.memory_receiver import attach
from tests.processing.uploads import DOCUMENTS, file_of
from tests.receivers.debian import unpack


@pytest.mark.outside
def test_only_pages_with_no_text_are_recognised(fieldless, tmp_path):
    unpack("tesseract-ocr-eng", needs=["tesseract-ocr"])
    (picture := tmp_path / "scan.png").write_bytes(DOCUMENTS["scan.png"])
    search = attach(fieldless.host)
    fieldless.add_chain(chain="text, ocr")
    fieldless.put("pdf", file=file_of(DOCUMENTS["scan.pdf"], "scan.pdf"))
    fieldless.put("png", file=file_of(DOCUMENTS["scan.png"], "scan.png"))
    fieldless.put("misnamed", file=file_of(f"{picture}\n".encode(), "list.png"))
    fieldless.run("chain", "search")
    texts = {key: record["text"] for key, record in search.records.items()}
    assert texts["pdf"].startswith("Slide 4\n\nTidal turbines")
    assert texts["pdf"].count("Slide 4") == 1
    assert "Tidal turbines" in texts["png"]
    assert texts["misnamed"] == ""
    assert "no PNG, JPEG or TIFF" in fieldless.failures()["misnamed"]


def test_without_tesseract_the_chain_is_refused(fieldless, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SettingError, match='install the program "tesseract"'):
        fieldless.add_chain(chain="text, ocr")
