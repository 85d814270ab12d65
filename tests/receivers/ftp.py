"""Real servers for file drops, on loopback: pyftpdlib, and Debian's vsftpd and OpenSSH.

Each serves a folder and gives the settings that reach it. Debian's two run as an unprivileged
user, from a copy that this user can read wherever the checkout is.
"""

import asyncio
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import asyncssh
import trustme
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler, TLS_FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer

from tests.receivers.debian import free_ports, unpack

LOGIN = {"username": "curator", "password": "drop-password"}


def certify(folder, name="127.0.0.1"):
    """The PEM files of a new authority, and of a server with its key."""
    authority, paths = trustme.CA(), (folder / "authority.pem", folder / "server.pem")
    authority.cert_pem.write_to_path(paths[0])
    authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(paths[1])
    return paths


@contextmanager
def pyftpdlib(root, certificate=None, **overrides):
    users = DummyAuthorizer()
    users.add_user(LOGIN["username"], LOGIN["password"], str(root), perm="elradfmw")
    options = {"authorizer": users, "auth_failed_timeout": 0, **overrides}
    if certificate:
        options |= {"tls_control_required": True, "tls_data_required": True}
        options |= {"certfile": str(certificate), "ssl_context": None}
    handler = type("Handler", (TLS_FTPHandler if certificate else FTPHandler,), options)
    server, over = FTPServer(("127.0.0.1", 0), handler, IOLoop()), threading.Event()

    def serve():
        while not over.is_set():
            server.ioloop.loop(0.01, blocking=False)

    (thread := threading.Thread(target=serve)).start()
    try:
        yield {"url": f"{'ftps' if certificate else 'ftp'}://127.0.0.1:{server.address[1]}"} | LOGIN
    finally:
        over.set()
        thread.join()
        server.close_all()


@contextmanager
def asyncssh_server(root, logins, other_keys=(), user_key=None):
    """An SFTP server that takes a password, or `user_key`. It notes passwords in `logins`."""

    class Server(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def public_key_auth_supported(self):
            return True

        def validate_public_key(self, username, key):
            return bool(user_key) and key.public_data == user_key.public_data

        def validate_password(self, username, password):
            logins.append(username)
            return {"username": username, "password": password} == LOGIN

    async def listen():
        return await asyncssh.listen(
            "127.0.0.1",
            0,
            server_factory=Server,
            server_host_keys=[key, *other_keys],
            sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot=bytes(root)),
        )

    key, loop = asyncssh.generate_private_key("ssh-ed25519"), asyncio.new_event_loop()
    server = loop.run_until_complete(listen())
    (thread := threading.Thread(target=loop.run_forever)).start()
    try:
        url = f"sftp://127.0.0.1:{server.get_port()}/"
        yield {"url": url, "host_key": key.export_public_key().decode()} | LOGIN
    finally:
        loop.call_soon_threadsafe(server.close)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@contextmanager
def vsftpd():
    """FTPS that insists on resumed TLS sessions. Gives the served folder and the settings."""
    with _home(unpack("vsftpd", ["libwrap0", "libcap2"]) / "usr/sbin/vsftpd") as (home, port):
        authority, certificate = certify(home)
        enabled = """listen run_as_launching_user anonymous_enable write_enable anon_upload_enable
            anon_mkdir_write_enable anon_other_write_enable ssl_enable allow_anon_ssl
            force_anon_logins_ssl force_anon_data_ssl require_ssl_reuse"""
        (home / "conf").write_text(
            "".join(f"{option}=YES\n" for option in enabled.split())
            + f"listen_address=127.0.0.1\nlisten_port={port}\nrsa_cert_file={certificate}\n"
            + "seccomp_sandbox=NO\nanon_world_readable_only=NO\nanon_umask=022\n"
            + f"ftp_username={_account().pw_name}\n"
        )
        with _running(home, port, "vsftpd", home / "conf"):
            url = f"ftps://127.0.0.1:{port}{home}/drop"
            yield home / "drop", {"url": url, "ca_file": str(authority)}


@contextmanager
def openssh():
    """SFTP with a key that has a passphrase. Gives the served folder and the settings."""
    root = unpack("openssh-server", ["openssh-client", "libwrap0", "libnss-wrapper"])
    with _home(root / "usr/sbin/sshd") as (home, port):
        for name, passphrase in (("host", ""), ("user", "key-passphrase")):
            subprocess.run(["ssh-keygen", "-qa1", "-ted25519", "-N", passphrase, "-f", home / name])
        (home / "conf").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {home}/host\nPidFile none\nStrictModes no\n"
            f"AuthorizedKeysFile {home}/user.pub\nSubsystem sftp internal-sftp\n"
        )
        settings = {
            "url": f"sftp://127.0.0.1:{port}{home}/drop",
            "username": LOGIN["username"],
            "private_key": str(home / "user"),
            "password": "key-passphrase",
            "host_key": subprocess.check_output(["ssh-keygen", "-lf", home / "host"], text=True),
        }
        # The server gets a list of users of its own, so that no account of the machine is needed.
        uid, gid = _account().pw_uid, _account().pw_gid
        (home / "passwd").write_text(f"{LOGIN['username']}:*:{uid}:{gid}::{home}:/bin/false\n")
        (home / "group").write_text(f"curators:*:{gid}:\n")
        users = {
            "LD_PRELOAD": "libnss_wrapper.so",
            "NSS_WRAPPER_PASSWD": home / "passwd",
            "NSS_WRAPPER_GROUP": home / "group",
        }
        with _running(home, port, "sshd", "-Def", home / "conf", env=users):
            yield home / "drop", settings


def _account():
    return pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())


@contextmanager
def _home(program):
    with tempfile.TemporaryDirectory(prefix="pushsync-drop-", dir="/tmp") as folder:
        shutil.copy(program, folder)
        Path(folder, "drop").mkdir()
        yield Path(folder), free_ports(1)[0]


@contextmanager
def _running(home, port, program, *arguments, **options):
    account = _account()
    if os.geteuid() == 0:
        options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        for path in (home, *home.iterdir()):
            os.chown(path, account.pw_uid, account.pw_gid)
    with (home / "output").open("w") as output:
        options |= {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, "cwd": home}
        process = subprocess.Popen([home / program, *arguments], start_new_session=True, **options)
    try:
        deadline = time.monotonic() + 30
        while not _answers(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{program} did not start: {(home / 'output').read_text()}")
            time.sleep(0.02)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
