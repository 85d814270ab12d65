"""A real OpenSearch from conda-forge, installed on first use and run as an unprivileged user."""

import json
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path

VERSION = "2.19.1"
_PREFIX = Path(__file__).parents[2] / ".services" / f"opensearch-{VERSION}"
_CONFIGURATION = """
discovery.type: single-node
network.host: 127.0.0.1
http.port: 0
transport.port: 0
node.portsfile: true
cluster.routing.allocation.disk.threshold_enabled: false
"""


def install():
    if not shutil.which("java"):
        subprocess.run(["apt-get", "update", "-q"], check=True)
        subprocess.run(["apt-get", "install", "-qy", "default-jre-headless"], check=True)
    home = _PREFIX / "libexec" / "opensearch"
    if not (home / "plugins").exists():
        # Given by address, it comes without its JDK, which conda-forge lacks on Arm.
        search = ["micromamba", "search", "--json", "-c", "conda-forge", f"opensearch={VERSION}"]
        address = json.loads(subprocess.check_output(search))["result"]["pkgs"][0]["url"]
        subprocess.run(["micromamba", "create", "-qy", "-p", _PREFIX, address], check=True)
        (home / "plugins").mkdir(exist_ok=True)
    return home


class OpenSearch:
    """Runs within a `with` block, from a copy that its user can read wherever the checkout is."""

    def __init__(self, heap="384m", quick_start=True):
        self._java_options = f"-Xms{heap} -Xmx{heap}" + " -XX:TieredStopAtLevel=1" * quick_start

    def __enter__(self):
        installed = install()
        self._home = Path(tempfile.mkdtemp(prefix="pushsync-opensearch-", dir="/tmp"))
        shutil.copytree(installed, self._home, dirs_exist_ok=True)
        (self._home / "config" / "opensearch.yml").write_text(_CONFIGURATION)
        (self._home / "logs").mkdir(exist_ok=True)
        account = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self._home, *self._home.rglob("*")):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        environment = {
            "PATH": "/usr/bin:/bin",
            "OPENSEARCH_JAVA_HOME": str(Path(shutil.which("java")).resolve().parents[1]),
            "OPENSEARCH_JAVA_OPTS": self._java_options,
            "OPENSEARCH_TMPDIR": str(self._home / "logs"),
        }
        with (self._home / "output").open("w") as output:
            self._process = subprocess.Popen(
                ["bash", self._home / "bin" / "opensearch"],
                cwd=self._home,
                env=environment,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **account,
            )
        try:
            self._await_start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        shutil.rmtree(self._home)

    def _await_start(self):
        ports, deadline = self._home / "logs" / "http.ports", time.monotonic() + 120
        while not ports.exists():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError((self._home / "output").read_text()[-3000:])
            time.sleep(0.1)
        self.address = ports.read_text().split()[0]
        self.url = f"http://{self.address}"
        self.call("GET", "_cluster/health?wait_for_status=yellow")

    def call(self, method, path, body=None):
        connection = HTTPConnection(self.address, timeout=60)
        try:
            content = None if body is None else json.dumps(body)
            connection.request(method, f"/{path}", content, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            answer = json.load(reply)
        finally:
            connection.close()
        if reply.status >= 400:
            raise RuntimeError(f"{method} {path}: {answer}")
        return answer

    def search(self, index, query=None):
        """Each id's source, for all that match."""
        self.call("POST", f"{index}/_refresh")
        body = {"size": 10_000, "query": query or {"match_all": {}}}
        hits = self.call("POST", f"{index}/_search", body)["hits"]["hits"]
        return {hit["_id"]: hit["_source"] for hit in hits}

    def indexes(self, pattern):
        return list(self.call("GET", pattern))

    def drop(self, name):
        """Delete the index that a name leads to."""
        self.call("DELETE", ",".join(self.indexes(name)))
