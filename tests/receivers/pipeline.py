"""The far side of a file drop: it imports packages in the order of their names."""

import csv
from contextlib import contextmanager
from hashlib import sha256

from lxml import etree

from pushsync_plugin.testing import Receiver


class Pipeline(Receiver):
    def __init__(self, root, settings):
        self.root, self.settings = root, settings
        self.titles, self._imported, self._rejected = {}, set(), set()

    def packages(self):
        return sorted(self.root.glob("packages/*"))

    def acknowledge(self, package, content, suffix=".ack"):
        path = self.root / "acks" / f"{package.name}{suffix}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def catch_up(self, answering=True):
        for package in self.packages():
            if package not in self._imported:
                self._imported.add(package)
                rows = [self._import(key, title) for key, title in read_package(package)]
                if answering:
                    self.acknowledge(package, "".join(rows))

    def content(self, key):
        return [file.read_text() for file in self.packages()[-1].iterdir()]

    def holdings(self):
        return self.titles.items()

    @contextmanager
    def outage(self):
        (self.root / "partial").rename(self.root / "aside")
        (self.root / "partial").touch()
        yield
        (self.root / "partial").unlink()
        (self.root / "aside").rename(self.root / "partial")

    @contextmanager
    def refusing(self, key):
        self._rejected.add(key)
        yield
        self._rejected.clear()

    @contextmanager
    def losing_replies(self):
        yield
        self.catch_up(answering=False)

    def _import(self, key, title):
        if key in self._rejected:
            return f"{key}\trejected\tNo such locus\n"
        if title is None:
            self.titles.pop(key, None)
        else:
            self.titles[key] = title
        return f"{key}\tok\n"


def read_package(package):
    """Pairs of key and title, which is None for a deletion."""
    manifest = [line.split() for line in (package / "manifest.sha256").read_text().splitlines()]
    assert {name for _, name in manifest} == {p.name for p in package.iterdir()} - {
        "manifest.sha256"
    }
    for checksum, name in manifest:
        path = package / name
        assert sha256(path.read_bytes()).hexdigest() == checksum
        if path.suffix == ".xml":
            for each in etree.parse(path).getroot():
                yield each.findtext("key", each.text), each.findtext("title")
        else:
            with path.open(newline="", encoding="utf-8") as stream:
                for row in csv.DictReader(stream, dialect="excel-tab"):
                    yield row["key"].removeprefix("'"), row.get("title")
