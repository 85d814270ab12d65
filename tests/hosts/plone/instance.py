"""Zope instances on disk, as `mkwsgiinstance` makes them, and their processes."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import requests

BIN = Path(sys.executable).parent
ADMIN = ("admin", "admin-secret")

_ZOPE_CONF = """
{imports}
instancehome {home}
<zodb_db main>
  {storage}
  mount-point /
</zodb_db>
{mounts}
<environment>
  CHAMELEON_CACHE {templates}
</environment>
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(look, expected, within=60):
    """Wait until `look()` gives what is expected."""
    deadline = time.monotonic() + within
    while (found := look()) != expected and time.monotonic() < deadline:
        time.sleep(0.1)
    assert found == expected


class Instance:
    def __init__(self, home):
        self.home = home
        self.conf = home / "etc/zope.conf"
        self.data = home / "var/Data.fs"
        self.blobs = home / "var/blobs"
        make = [BIN / "mkwsgiinstance", "-d", home, "-u", ":".join(ADMIN)]
        subprocess.run(make, check=True, capture_output=True)
        self.file_storage = (
            f"<filestorage>\npath {self.data}\nblob-dir {self.blobs}\n</filestorage>"
        )
        self.store_in(self.file_storage)

    def store_in(self, storage, imports="", mounts=""):
        templates = self.home.parent / "templates"
        templates.mkdir(exist_ok=True)
        parts = {"storage": storage, "imports": imports, "mounts": mounts}
        self.conf.write_text(_ZOPE_CONF.format(home=self.home, templates=templates, **parts))

    def start_here(self):
        """Start Zope in this process, which can be done once, and return its WSGI application."""
        from Zope2.Startup.run import make_wsgi_app

        return make_wsgi_app({}, str(self.conf))

    def command(self, *arguments, site="Plone"):
        return [BIN / "pushsync", "--host", f"plone:{self.conf}:{site}", *arguments]

    def run(self, *arguments, site="Plone", **options):
        command = self.command(*arguments, site=site)
        return subprocess.run(command, capture_output=True, text=True, **options)

    @contextmanager
    def process(self, *command, **options):
        with (self.home / "output.log").open("ab") as output:
            process = subprocess.Popen(command, stdout=output, stderr=output, **options)
        try:
            yield process
        finally:
            process.terminate()
            process.wait(60)
            print((self.home / "output.log").read_text()[-5000:])

    @contextmanager
    def serving(self, **options):
        """Run Zope as an administrator would, and give its address."""
        ini, port = self.home / "etc/zope.ini", free_port()
        running = ini.with_name("running.ini")
        running.write_text(ini.read_text().replace("port = 8080", f"port = {port}"))
        url = f"http://127.0.0.1:{port}"
        with self.process(BIN / "runwsgi", running, **options) as zope:
            eventually(lambda: zope.poll() is not None or _answers(url), True, within=120)
            yield url


def _answers(url):
    try:
        return requests.get(url, timeout=60).ok
    except requests.ConnectionError:
        return False


def rest(site_url, method, path, **body):
    """Call plone.restapi as the administrator."""
    headers = {"Accept": "application/json"}
    reply = requests.request(method, f"{site_url}/{path}", json=body, headers=headers, auth=ADMIN)
    assert reply.ok, reply.text
    return reply.json() if reply.content else None
