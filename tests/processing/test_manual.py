"""Follows docs/processors.md on the sample site, with the real processors."""

import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.distributed.site import create
from tests.memory_receiver import attach

PAGE = (Path(__file__).parents[2] / "docs/processors.md").read_text()
SLIDES = Path(__file__).with_name("documents") / "slides.pdf"


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)


@pytest.mark.outside
def test_slides_become_searchable_and_an_add_on_counts_their_pages(tmp_path):
    def follow(script):
        script = 'pip() { command pip "$@" --target packages; }\n' + script
        done = subprocess.run(
            ["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PUSHSYNC_HOST": f"demo:{tmp_path}",
        "PYTHONPATH": str(tmp_path / "packages"),
    }
    (add_on := tmp_path / "pushsync-pages").mkdir()
    (add_on / "pushsync_pages.py").write_text(*blocks("python"))
    (add_on / "pyproject.toml").write_text(*blocks("toml"))
    usual, with_add_on = blocks("sh")
    with closing(create(tmp_path).extensions["pushsync"]) as host:
        host.manager.enable()
        receiver = attach(host)
        host.manager.add_agent("index", "sqlite")
        with host.editor() as editor, SLIDES.open("rb") as content:
            editor.put("slides", {"type": "attachment", "title": "Slides"})
            editor.attach("slides", "slides.pdf", "application/pdf", content)

        assert "ISO 639" in follow(usual)
        host.manager.run("index")
        with host.manager.open_agent("index") as index:
            assert [hit.key for hit in index.search("turbines")] == ["slides"]
        follow(with_add_on)
        host.manager.run("search")
        record = receiver.records["slides"]
        assert (record["language"], record["extra"]) == ("en", {"pages": 11})
