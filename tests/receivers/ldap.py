"""A real OpenLDAP from Debian, installed on first use and started on a free loopback port.

with Directory() as directory:
    directory.add_user("ada")
    directory.set_members("physics", ["ada"])
"""

import socket
import subprocess
import tempfile
import time
from pathlib import Path

from tests.receivers.debian import free_ports, unpack

_NEEDS = ["ldap-utils", "libargon2-1", "libltdl7", "libodbc2", "libwrap0"]
_CONFIGURATION = """
include {root}/etc/ldap/schema/core.schema
include {root}/etc/ldap/schema/cosine.schema
include {root}/etc/ldap/schema/inetorgperson.schema
modulepath {root}/usr/lib/ldap
moduleload back_mdb
moduleload memberof
database mdb
directory {folder}
dbnosync
suffix "{base}"
rootdn "{admin}"
rootpw {password}
overlay memberof
"""


class Directory:
    """Users are `inetOrgPerson` by `uid`, with `memberOf`. Groups are `groupOfNames` by `cn`."""

    base = "dc=example,dc=org"
    users, groups, admin = f"ou=users,{base}", f"ou=groups,{base}", f"cn=admin,{base}"
    password = "directory-password"
    """Of the administrator, and of each user."""

    def __enter__(self):
        self._root = unpack("slapd", _NEEDS)
        self._folder = tempfile.TemporaryDirectory(prefix="pushsync-slapd-")
        self._configuration = Path(self._folder.name, "slapd.conf")
        names = {"base": self.base, "admin": self.admin, "password": self.password}
        self._configuration.write_text(
            _CONFIGURATION.format(root=self._root, folder=self._folder.name, **names)
        )
        [self.port] = free_ports(1)
        self.url = f"ldap://127.0.0.1:{self.port}"
        self._known_groups = set()
        self.start()
        self._add(self.base, objectClass=["dcObject", "organization"], o=["Example"])
        for unit in (self.users, self.groups):
            self._add(unit, objectClass=["organizationalUnit"])
        return self

    def __exit__(self, *error):
        self.stop()
        self._folder.cleanup()

    def start(self):
        """After `stop`, it comes back at the same address with the same entries."""
        program = self._root / "usr/sbin/slapd"
        command = [program, "-d", "0", "-f", self._configuration, "-h", self.url]
        [library] = self._root.glob("usr/lib/*/libslapi-*.so.0")
        self._process = subprocess.Popen(command, env={"LD_LIBRARY_PATH": str(library.parent)})
        deadline = time.monotonic() + 60
        while not self._listens():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError("slapd did not start.")
            time.sleep(0.05)

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def add_user(self, name):
        self._add(
            f"uid={name},{self.users}",
            objectClass=["inetOrgPerson"],
            cn=[f"{name} Doe"],
            givenName=[name],
            sn=["Doe"],
            mail=[f"{name}@example.org"],
            userPassword=[self.password],
        )

    def set_members(self, group, users):
        """The group is made if it is new."""
        name = f"cn={group},{self.groups}"
        if group not in self._known_groups:
            # A groupOfNames cannot be empty, so each holds the administrator.
            self._add(name, objectClass=["groupOfNames"], member=[self.admin])
            self._known_groups.add(group)
        members = [self.admin, *(f"uid={user},{self.users}" for user in users)]
        self._change(name, changetype=["modify"], replace=["member"], member=members)

    def _add(self, name, **attributes):
        self._change(name, changetype=["add"], **attributes)

    def _change(self, name, **attributes):
        lines = [f"{key}: {value}" for key, values in attributes.items() for value in values]
        command = ["ldapmodify", "-x", "-H", self.url, "-D", self.admin, "-w", self.password]
        ldif = "\n".join([f"dn: {name}", *lines, ""])
        subprocess.run(command, input=ldif, text=True, check=True, stdout=subprocess.DEVNULL)

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
