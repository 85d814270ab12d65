from functools import partial
from io import BytesIO

import pytest
from ZODB import DB
from ZODB.FileStorage import FileStorage

from pushsync_plugin.demo.app import create_app
from pushsync_plugin.processing import sandbox
from pushsync_plugin.records import File
from tests.memory_host import MemoryHost
from tests.processing import processors


class Site:
    """The same edits on a host that has fields for results, and on one that has none."""

    def __init__(self, host):
        self.host, self.manager = host, host.manager
        self.manager.enable()

    def add_chain(self, name="chain", chain="transcriber, guesser", **settings):
        settings = {"chain": chain, **settings}
        self.manager.add_agent(name, "processors", principal="everything", settings=settings)

    def run(self, *names):
        for name in names:
            run = self.manager.run(name)
            assert not run.error, run.error
        return run

    def stored(self, key):
        """The record as the host itself has it."""
        with self.host.snapshot() as snapshot:
            return snapshot.load([key], "everything")[key]

    def failures(self, name="chain"):
        return {failure.key: failure.reason for failure in self.manager.failed(name)}


class SampleSite(Site):
    def put(self, key, content=None, **fields):
        def change(editor):
            if key not in editor.site.nodes:
                editor.put(key, {"type": "attachment", "title": key})
            editor.update(key, **fields)
            if content is not None:
                editor.attach(key, "file", "text/plain", BytesIO(content.encode()))

        self.host.edit(change)

    def delete(self, key):
        self.host.edit(lambda editor: editor.delete(key))


class FieldlessSite(Site):
    def put(self, key, content=None, **fields):
        if content is not None:
            opener = partial(BytesIO, content.encode())
            fields["file"] = File("file", "text/plain", len(content), content, opener)
        (self.host.change if key in self.host.objects else self.host.put)(key, **fields)

    def delete(self, key):
        self.host.delete(key)


@pytest.fixture(autouse=True)
def _registered():
    processors.register()


@pytest.fixture
def sample(tmp_path):
    db = DB(FileStorage(str(tmp_path / "Data.fs"), blob_dir=str(tmp_path / "blobs")))
    yield SampleSite(create_app(db, tmp_path).extensions["pushsync"])
    db.close()


@pytest.fixture
def fieldless(tmp_path):
    site = FieldlessSite(MemoryHost(tmp_path))
    yield site
    site.host.close()


@pytest.fixture(params=["sample", "fieldless"])
def site(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def asked(monkeypatch):
    """Each processor that ran, with the record's key. `after` is called once after the next."""

    class Asked(list):
        after = None

    def spy(processor, record, *limits):
        calls.append((processor.__name__, record.key))
        values = run(processor, record, *limits)
        then, calls.after = calls.after, None
        if then:
            then()
        return values

    calls, run = Asked(), sandbox.run
    monkeypatch.setattr(sandbox, "run", spy)
    return calls
