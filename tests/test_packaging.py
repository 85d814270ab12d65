"""Each way of installing gives a working product, outside the checkout, on each Python."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import requests

from tests.waiting import eventually

pytestmark = pytest.mark.outside

ROOT = Path(__file__).parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]
MISSING_FILES = """
import pathlib, sys, pushsync_plugin
package = pathlib.Path(pushsync_plugin.__file__).parents[1]
print([name for name in sys.argv[1:] if not (package / name).exists()])
"""


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    return done.stdout + done.stderr


def python_of(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = next(pyenv.glob(f"versions/{version}.*/bin/python"), shutil.which(f"python{version}"))
    assert found, f"Install Python {version}."
    return found


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    clone = tmp_path_factory.mktemp("clone")
    subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
    subprocess.run([*UV, "build", clone], check=True)
    [wheel], [archive] = clone.glob("dist/*.whl"), clone.glob("dist/*.tar.gz")
    tracked = output("git", "ls-files", "pushsync_plugin", cwd=clone).split()
    return {"wheel": wheel, "archive": archive, "git": f"git+{clone.as_uri()}"}, tracked


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13"])
@pytest.mark.parametrize("source", ["wheel", "archive", "git"])
def test_the_installed_product_runs_the_demo(sources, source, version, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run([*UV, "venv", "--python", python_of(version), "env"], check=True)
    subprocess.run([*UV, "pip", "install", "--python", "env", sources[0][source]], check=True)

    assert output("env/bin/python", "-c", MISSING_FILES, *sources[1]) == "[]\n"
    installed = output(sys.executable, "-m", "uv", "pip", "freeze", "--python", "env").lower()
    assert "zodb==" in installed
    assert not re.search(r"^(indico|plone|zope==|celery|amqp|pytest|hypothesis)", installed, re.M)
    [registrations] = tmp_path.glob("env/lib/*/site-packages/pushsync-*/entry_points.txt")
    assert {"[indico.plugins]", "[plone.autoinclude.plugin]"} < set(
        registrations.read_text().split()
    )
    assert 'extra "amqp"' in output("env/bin/pushsync", "agent", "types")
    Path("zope.conf").touch()
    assert 'extra "plone"' in output("env/bin/pushsync", "--host", "plone:zope.conf:site", "status")

    command = ["env/bin/pushsync", "demo", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as site:
        try:
            url = re.search(r"http://\S+", site.stdout.readline())[0]
            login = {"Authorization": f"Bearer {Path('pushsync-demo/token').read_text()}"}
            talk = {"type": "event", "parent": None, "title": "Zanzibar révisité"}
            requests.put(f"{url}/api/objects/new", json=talk, headers=login).raise_for_status()
            assert eventually(lambda: "révisité" in requests.get(f"{url}/search?q=zanzibar").text)
            assert "Add an agent" in requests.get(f"{url}/admin/pushsync", headers=login).text
        finally:
            site.terminate()
    assert site.returncode == 0
