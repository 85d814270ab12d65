from base64 import b64encode
from pathlib import Path

from plone.namedfile.file import NamedBlobFile

from tests.cluster import Cluster, Redis
from tests.hosts.plone.instance import rest
from tests.hosts.plone.test_command import succeeds, through_zeo
from tests.receivers.webhook import WebhookReceiver
from tests.waiting import eventually

SLIDES = (Path(__file__).parents[2] / "processing/documents/slides.pdf").read_bytes()


def test_a_file_gets_text_and_language_until_it_is_replaced(editor, job):
    key = editor.add("slides", type="File", file=NamedBlobFile(SLIDES, filename="slides.pdf"))
    editor.edit(key, language="")
    held = job.add_agent("anonymous")
    job.manager.add_agent("extract", "processors", principal="everything")
    assert not job.call(job.manager.run, "extract").error
    assert (held()[key].text[:14], held()[key].language) == ("Tidal turbines", "en")

    editor.edit(key, file=NamedBlobFile(SLIDES[:5000], filename="slides.pdf"))
    assert held()[key].text == ""
    job.call(job.manager.run, "extract")
    assert "PDF is damaged" in job.manager.failed("extract")[0].reason


def test_jobs_and_processors_run_on_celery_workers_over_zeo(instance):
    public = {"PUSHSYNC_PUBLIC_URL": "https://www.example.org"}
    with (
        through_zeo(instance),
        instance.serving() as url,
        WebhookReceiver() as receiver,
        Redis() as broker,
        Cluster(f"plone:{instance.conf}:Plone", broker.login_url, **public) as cluster,
    ):
        succeeds(instance.run("enable"))
        hook = [f"--set={name}={value}" for name, value in receiver.settings.items()]
        succeeds(instance.run("agent", "add", "hook", "webhook", "--every=0.2", *hook))
        succeeds(instance.run("agent", "add", "extract", "processors", "--run_on=celery"))
        file = {"data": b64encode(SLIDES).decode(), "encoding": "base64", "filename": "a.pdf"}
        key = rest(f"{url}/Plone", "POST", "", **{"@type": "File", "file": file})["UID"]
        cluster.start_workers(1, processes=2)
        cluster.start_scheduler()
        eventually(lambda: "Tidal turbines" in receiver.records.get(key, {}).get("text", ""))
