"""Each agent's last version, kept outside the database so that a restore shows."""

import shutil
from contextlib import suppress
from pathlib import Path

from pushsync_plugin.host import Host


def note_version(host: Host, agent_id: str, version: int) -> None:
    # Only a hint: a folder that cannot be written must not stop the sending.
    with suppress(OSError):
        _folder(host).mkdir(parents=True, exist_ok=True)
        (path := _folder(host) / agent_id).touch()
        path.write_text(f"{version} {_inodes(path)}")


def noted_version(host: Host, agent_id: str) -> int:
    """At least this version was issued. A note that was itself put back may have missed some."""
    try:
        version, _, inodes = (path := _folder(host) / agent_id).read_text().partition(" ")
        return int(version) + (inodes != _inodes(path))
    except (OSError, ValueError):
        return 0


def _inodes(path: Path) -> str:
    return f"{path.stat().st_ino} {path.parent.stat().st_ino}"


def forget_versions(host: Host) -> None:
    shutil.rmtree(_folder(host), ignore_errors=True)
    with suppress(OSError):
        host.data_dir.rmdir()


def _folder(host: Host) -> Path:
    return host.data_dir / ".versions"
