"""A PostgreSQL of the tests' own, for RelStorage."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.hosts.plone.instance import free_port


@contextmanager
def postgresql():
    """Gives its DSN."""
    pg_ctl, port = max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")), free_port()
    owner = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    with TemporaryDirectory(prefix="pushsync-postgresql-") as folder:
        if owner:
            shutil.chown(folder, owner)

        def control(*arguments):
            command = [pg_ctl, "--silent", "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, cwd=folder, user=owner)

        control("initdb", "-o", "-N -A trust -U postgres -E UTF8")
        control("start", "-l", "log", "-o", f"-F -h 127.0.0.1 -p {port} -k {folder}")
        try:
            yield f"host=127.0.0.1 port={port} user=postgres dbname=postgres"
        finally:
            control("stop", "-m", "immediate")
