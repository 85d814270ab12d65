from pathlib import Path

import pytest

from pushsync_plugin.distributed import celery_workers
from pushsync_plugin.distributed.serving import introduce
from tests.hosts.indico import editing as make
from tests.hosts.indico.editing import get, key_of

DOCUMENTS = Path(__file__).parents[2] / "processing/documents"


@pytest.fixture
def slides(edit):
    with edit():
        folder = make.folder("Slides", make.event("Workshop", make.category("Physics")))
        content = (DOCUMENTS / "slides.pptx").read_bytes()
        return key_of(make.attachment("Slides", folder, content, "slides.pptx"))


def test_slides_get_text_and_language_until_they_are_replaced(job, edit, slides):
    held = job.add_agent("anonymous")
    job.manager.add_agent("extract", "processors", principal="everything")
    assert not job.call(job.manager.run, "extract").error
    assert (held()[slides].text[:14], held()[slides].language) == ("Tidal turbines", "en")

    with edit():
        make.upload(get(slides), b"%PDF-1.7 and nothing more", "slides.pdf")
    assert held()[slides].text == ""
    job.call(job.manager.run, "extract")
    assert "PDF is damaged" in job.manager.failed("extract")[0].reason


def test_indicos_own_workers_run_processors(job, installation, slides, monkeypatch):
    monkeypatch.delattr("pushsync_plugin.processing.sandbox.run")  # So none can run here.
    held = job.add_agent("anonymous")
    job.manager.add_agent("extract", "processors", settings={"run_on": "celery"})
    installation.start_celery()
    try:
        assert "process" in celery_workers(job.host).call(introduce, {}, patience=180)
        assert not job.call(job.manager.run, "extract").error
    finally:
        installation.stop("celery")
    assert held()[slides].text.startswith("Tidal turbines")
