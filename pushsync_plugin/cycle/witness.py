"""Each agent's last version, kept outside the database so that a restore shows."""

import shutil
from contextlib import suppress
from pathlib import Path

from pushsync_plugin.host import Host


def note_version(host: Host, agent_id: str, version: int) -> None:
    # Only a hint: a folder that cannot be written must not stop the sending.
    with suppress(OSError):
        _folder(host).mkdir(parents=True, exist_ok=True)
        (_folder(host) / agent_id).write_text(str(version))


def noted_version(host: Host, agent_id: str) -> int:
    try:
        return int((_folder(host) / agent_id).read_text())
    except (OSError, ValueError):
        return 0


def forget_versions(host: Host) -> None:
    shutil.rmtree(_folder(host), ignore_errors=True)
    with suppress(OSError):
        host.data_dir.rmdir()


def _folder(host: Host) -> Path:
    return host.data_dir / ".versions"
