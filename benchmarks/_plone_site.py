"""One Plone for `plone.py`. Each line of input is an order, and is answered with its seconds."""

import json
import logging
import random
import sys
import time
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path

import Zope2
from plone.autoinclude import loader
from zope.lifecycleevent import modified

from pushsync_plugin import DataSyncAgentManager
from pushsync_plugin.hosts.plone.edits import Edits
from pushsync_plugin.scheduling.scheduler import Scheduler
from tests.hosts.plone.editor import Editor, add, create_site, editing, html
from tests.hosts.plone.instance import Instance


class Plain:
    def __init__(self):
        self.seconds = 0.0
        self.chance = random.Random(1)
        self._words = [self._word() for _ in range(10_000)]
        self._weights = list(accumulate(1 / rank for rank in range(1, len(self._words) + 1)))

    def _word(self):
        syllables = range(self.chance.randint(1, 4))
        return "".join(
            self.chance.choice("bdfgklmnprst") + self.chance.choice("aeiou") for _ in syllables
        )

    def _text(self, words):
        return " ".join(self.chance.choices(self._words, cum_weights=self._weights, k=words))

    def _body(self):
        paragraphs = (f"<p>{self._text(40)} <em>{self._text(3)}</em></p>" for _ in range(5))
        return html(f"<h2>{self._text(4)}</h2>{''.join(paragraphs)}")

    @contextmanager
    def timed(self):
        started = time.perf_counter()
        yield
        self.seconds = time.perf_counter() - started

    def create(self, pages):
        create_site("Plone")
        with editing("Plone") as site:
            # With no workflow of their own, pages are as public as their folder.
            site.portal_workflow.setChainForPortalTypes(["Document"], ())
            folder = add(site, "folder", type="Folder")
            for number in range(pages):
                fields = {
                    "title": self._text(5),
                    "description": self._text(20),
                    "text": self._body(),
                }
                folder.invokeFactory("Document", f"page-{number}", **fields)

    def edit(self):
        title, body = self._text(5), self._body()
        with self.timed(), editing("Plone") as site:
            page = site["folder"][f"page-{self.chance.randrange(100)}"]
            page.title, page.text = title, body
            modified(page)

    def transition(self, action):
        with self.timed(), editing("Plone") as site:
            site.portal_workflow.doActionFor(site["folder"], action)

    def retract_and_publish(self):
        self.transition("retract")
        retracting = self.seconds
        self.transition("publish")
        self.seconds = retracting


class Peer(Plain):
    def install(self, url, interval):
        from collective.elasticsearch.interfaces import IElasticSettings

        with editing("Plone") as site:
            site.portal_setup.runAllImportStepsFromProfile(
                "profile-collective.elasticsearch:default"
            )
            settings = site.portal_registry.forInterface(IElasticSettings)
            settings.enabled, settings.hosts, settings.timeout = True, [url], 60.0

    def export(self):
        Zope2.DB.cacheMinimize()
        with self.timed(), editing("Plone") as site:
            site.portal_catalog.manage_catalogRebuild()


class Ours(Plain):
    def install(self, url, interval):
        editor = Editor("Plone")
        editor.install()
        self.manager = DataSyncAgentManager(editor.host)
        self.settings = {"url": url, "index": "site", "every": interval}

    def export(self):
        for name in self.manager.agent_names():
            self.manager.remove_agent(name)
        Zope2.DB.cacheMinimize()
        with self.timed():
            self.manager.add_agent("site", "opensearch", settings=self.settings)
            self.manager.run("site")

    def listen(self, listening, hear=Edits.touched):
        Edits.touched = hear if listening else lambda *arguments, **options: None

    def keep_agents(self, count):
        for name in set(self.manager.agent_names()) - {"site"}:
            self.manager.remove_agent(name)
        for name in (f"more-{number}" for number in range(1, count)):
            settings = self.settings | {"index": name}
            self.manager.add_agent(name, "opensearch", settings=settings, from_now=True)

    def start_jobs(self):
        self.manager.run("site")
        Scheduler(self.manager.host).start()


def _leave_out_pushsync():
    load = loader.load_packages
    loader.load_packages = lambda target="": {
        name: module for name, module in load(target).items() if "pushsync" not in name
    }


def main(home):
    answers, sys.stdout = sys.stdout, sys.stderr
    logging.disable(logging.WARNING)
    if home.name != "ours":
        _leave_out_pushsync()
    if home.name == "peer":
        sys.modules["numpy"] = None  # Its client fails on the NumPy that our processors bring.
    Instance(home).start_here()
    site = {"ours": Ours, "peer": Peer}.get(home.name, Plain)()
    for line in sys.stdin:
        work, *arguments = json.loads(line)
        getattr(site, work)(*arguments)
        print(site.seconds, file=answers, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
