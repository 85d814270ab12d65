import os

import pytest


@pytest.fixture
def host(tmp_path):
    """A MemoryHost with the plugin enabled."""
    from tests.memory_host import MemoryHost

    host = MemoryHost(tmp_path / "data")
    host.manager.enable()
    yield host
    host.close()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr}"
    return report
