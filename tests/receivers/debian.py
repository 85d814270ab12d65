"""Debian's servers, unpacked beside the checkout so that no system service is set up or started."""

import fcntl
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

_SERVICES = Path(__file__).parents[2] / ".services"


def unpack(package, needs):
    """The root of the package's files. What it `needs` is installed in the ordinary way."""
    root = _SERVICES / package
    root.mkdir(parents=True, exist_ok=True)
    with (root / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        states = subprocess.run(["dpkg-query", "-Wf${db:Status-Status} ", *needs], **_QUIETLY)
        if states.stdout.split() != [b"installed"] * len(needs):
            _apt(root, "update")
            _apt(root, "install", "--no-install-recommends", *needs)
        if not (root / "unpacked").exists():
            _apt(root, "update")
            _apt(root, "download", package)
            subprocess.run(["dpkg-deb", "-x", max(root.glob("*.deb")), root], check=True)
            (root / "unpacked").touch()
    return root


def free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


_QUIETLY = {"capture_output": True, "check": False}


def _apt(folder, *arguments):
    command = ["apt-get", "-qqy", "-o", "DPkg::Lock::Timeout=300", *arguments]
    subprocess.run(command, cwd=folder, check=True)
