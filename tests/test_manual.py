"""The manual is current, and what it shows runs."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tests.demo.conftest import RunningSite

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def test_the_reference_is_what_the_code_gives():
    writer = runpy.run_path(ROOT / "docs/write_reference.py")
    assert writer["PAGE"].read_text() == writer["reference"](), 'Run "make reference".'


def test_each_link_leads_somewhere_and_the_readme_leads_to_each_page():
    linked = {}
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = (page.parent / path).resolve() if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
                assert anchor in anchors, f"{page.name} links to {path}#{anchor}"
            linked.setdefault(page.name, set()).add(target)
    assert set(PAGES) - linked["README.md"] == {ROOT / "README.md"}


@pytest.mark.outside
@pytest.mark.parametrize("page", ["README.md", "docs/how-it-works.md", "docs/operating.md"])
def test_the_examples_run_beside_the_demo(page, tmp_path):
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    site = RunningSite(tmp_path / "pushsync-demo", "--port", "0")
    try:
        site.wait_until_served()
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        for language, code in [("sh", "pushsync run"), *blocks]:
            command = ["bash", "-ec"] if language == "sh" else [sys.executable, "-c"]
            subprocess.run(
                [*command, code], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True
            )
    finally:
        site.stop()
