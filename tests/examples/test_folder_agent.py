"""The example add-on, installed in an environment of its own that also sees ours."""

import json
import sysconfig
import venv

import pytest

pytestmark = pytest.mark.outside

PROGRAMS = {
    "pip": "-m pip",
    "pytest": "-m pytest",
    "pushsync": "-c 'from pushsync_plugin.cli import main; main()'",
}


@pytest.fixture
def packages(terminal, tmp_path):
    """The folder into which the terminal's pip installs."""
    scratch = tmp_path / "environment"
    venv.create(scratch, symlinks=True)
    [packages] = scratch.glob("lib/*/site-packages")
    ours = sysconfig.get_path("purelib")
    (packages / "ours.pth").write_text(f"import site; site.addsitedir({ours!r})")
    for name, arguments in PROGRAMS.items():
        (scratch / "bin" / name).write_text(f'#!/bin/sh\nexec python {arguments} "$@"\n')
        (scratch / "bin" / name).chmod(0o755)
    terminal.prefer(scratch / "bin")
    terminal.environment |= {"PUSHSYNC_HOST": "flask:wiki:app", "FLASK_APP": "wiki"}
    terminal.run("pushsync enable; pushsync agent add search sqlite; flask write home Welcome")
    terminal.follow("writing-an-agent.md")
    return packages


def titles(terminal):
    files = (terminal.folder / "records").iterdir()
    return sorted(json.loads(file.read_bytes())["title"] for file in files)


def test_the_add_on_installs_delivers_and_conforms(terminal, packages):
    assert titles(terminal) == ["Welcome"]
    terminal.run("flask write new Příliš; flask delete home; pushsync run files")
    assert titles(terminal) == ["Příliš"]
    assert "One JSON file for each record" in terminal.run("pushsync agent types")
    # Alone in its folder, the test file can only import the installed package.
    report = terminal.run("cp examples/folder_agent/test_folder.py .; pytest -q test_folder.py")
    assert "10 passed" in report


def test_a_broken_or_missing_add_on_keeps_its_backlog_and_stops_no_other(terminal, packages):
    def run_without_it(cause, records):
        terminal.run("pushsync run", status=1)
        files, search = json.loads(terminal.run("pushsync status --json", status=1))
        assert (files["state"], files["backlog"] > 0) == ("unavailable", True)
        assert cause in files["summary"]
        assert (search["backlog"], search["records"]) == (0, records)
        assert "sqlite" in terminal.run("pushsync agent types")

    (packages / "pushsync_folder.py").write_text("raise RuntimeError('A bad release')")
    terminal.run("flask write first First")
    run_without_it("A bad release", records=2)

    terminal.run(
        "pip uninstall --yes pushsync-folder; flask write second Second; flask delete home"
    )
    run_without_it("not installed", records=2)
    assert titles(terminal) == ["Welcome"]

    terminal.run("pip install ./examples/folder_agent; pushsync run")
    assert titles(terminal) == ["First", "Second"]
