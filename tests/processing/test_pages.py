from tests.admin.client import Admin
from tests.memory_receiver import attach


def test_one_click_starts_the_usual_chain_once(fieldless):
    attach(fieldless.host, "Extract")
    page = Admin(fieldless.host).get("/manage").follow("Processors")
    assert 'Did you mean "title"?' in page.text  # A broken add-on is shown, and breaks nothing.
    page.press("Extract text and language")
    page = page.press("Extract text and language")
    assert fieldless.manager.agent_names() == ["Extract", "extract-2"]
    assert fieldless.manager.describe("extract-2").principal == "everything"
    assert "Runs text, then language in threads" in page.text


def test_a_failed_record_is_found_from_the_page_and_retried(fieldless, tmp_path):
    fieldless.add_chain()
    fieldless.put("a", f"need {tmp_path / 'late'}")
    fieldless.run("chain")
    page = Admin(fieldless.host).get("/processors").follow("Failed records")
    assert 'Processor "transcriber"' in page.text
    (tmp_path / "late").write_text("Here")
    page.press("Retry a")
    fieldless.run("chain")
    assert fieldless.failures() == {}


def test_the_form_names_a_misspelt_processor(fieldless):
    form = Admin(fieldless.host).get("/processors").follow("Add a chain")
    page = form.press("Add agent", {"name": "chain", "setting-chain": "txet"})
    assert 'Did you mean "text"?' in page.error("setting-chain")
