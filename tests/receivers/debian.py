"""Debian's servers, unpacked beside the checkout so that no system service is set up or started."""

import fcntl
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

SERVICES = Path(__file__).parents[2] / ".services"


@contextmanager
def sole_installer():
    """Suites run side by side, and apt serves one at a time."""
    SERVICES.mkdir(exist_ok=True)
    with (SERVICES / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def install(*packages):
    """In the ordinary way, if any of them is missing."""
    query = ["dpkg-query", "-Wf${db:Status-Status} ", *packages]
    with sole_installer():
        states = subprocess.run(query, capture_output=True, check=False).stdout.split()
        if states != [b"installed"] * len(packages):
            _apt(SERVICES, "update")
            _apt(SERVICES, "install", "--no-install-recommends", *packages)


def unpack(package, needs):
    """The root of the package's files. What it `needs` is installed."""
    install(*needs)
    root = SERVICES / package
    with sole_installer():
        if not (root / "unpacked").exists():
            root.mkdir(exist_ok=True)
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


def _apt(folder, *arguments):
    command = ["apt-get", "-qqy", "-o", "DPkg::Lock::Timeout=300", *arguments]
    subprocess.run(command, cwd=folder, check=True)
