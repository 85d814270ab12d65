"""The filedrop agent against real FTP, FTPS and SFTP servers."""

import os
import shutil
import socket
import time
from concurrent.futures import wait
from contextlib import closing
from dataclasses import replace

import asyncssh
import pytest
from pyftpdlib.handlers import TLS_DTPHandler

from pushsync_plugin.agents import remote
from pushsync_plugin.agents.filedrop import FiledropAgent
from pushsync_plugin.changes import Delivered, Pending, Unavailable
from pushsync_plugin.errors import ReceiverError, SettingError
from pushsync_plugin.records import Record
from pushsync_plugin.testing import AgentConformance
from pushsync_plugin.testing.sender import Sender
from tests.receivers import ftp, hostile
from tests.receivers.pipeline import Pipeline

TALK = Record("a", "contribution", "A talk")


@pytest.fixture
def root(tmp_path):
    (tmp_path / "drop").mkdir()
    return tmp_path / "drop"


def trial(settings, tmp_path, **changed):
    sender = Sender(FiledropAgent, settings | changed, tmp_path)
    with closing(sender), sender.agent() as agent:
        return agent.test()


class TestFtp(AgentConformance):
    agent_type = FiledropAgent

    @pytest.fixture
    def receiver(self, root):
        with ftp.pyftpdlib(root) as settings:
            yield Pipeline(root, settings)

    def test_a_wrong_password_or_folder_is_named(self, receiver, tmp_path):
        with pytest.raises(ReceiverError, match="530 Authentication failed"):
            trial(receiver.settings, tmp_path, password="wrong")
        with pytest.raises(ReceiverError, match="/nowhere: 550 No such file"):
            trial(receiver.settings, tmp_path, url=receiver.settings["url"] + "/nowhere")

    def test_ftps_never_falls_back_to_plain_text(self, receiver, tmp_path):
        with pytest.raises(ReceiverError, match="AUTH"):
            trial(receiver.settings, tmp_path, url=receiver.settings["url"].replace("p:", "ps:"))
        assert not list(receiver.root.iterdir())


@pytest.mark.outside
class TestDebianServers(AgentConformance):
    agent_type = FiledropAgent

    @pytest.fixture(scope="class", params=[ftp.vsftpd, ftp.openssh])
    @staticmethod
    def server(request):
        with request.param() as served:
            yield served

    @pytest.fixture
    def receiver(self, server):
        for folder in server[0].iterdir():
            shutil.rmtree(folder)
        return Pipeline(*server)


def test_a_package_is_unseen_until_whole_and_a_broken_upload_is_cleared_away(root, tmp_path):
    seen, full = [], [True]

    def store(handler, path, mode="w"):
        seen.append(list(root.glob("packages/*")))
        if path.endswith("sha256") and full and full.pop():
            return handler.respond("452 Disk full.")
        return ftp.FTPHandler.ftp_STOR(handler, path, mode)

    with (
        ftp.pyftpdlib(root, ftp_STOR=store) as settings,
        closing(Sender(FiledropAgent, settings, tmp_path, patience=0)) as sender,
    ):
        failed = sender.send(TALK)["a"]
        assert isinstance(failed, Unavailable)
        assert "Disk full" in failed.reason
        assert isinstance(sender.send(TALK)["a"], Pending)
    assert seen == [[]] * 6
    assert len(list(root.glob("packages/*"))) == 1
    assert not list(root.glob("partial/*"))


def test_ftps_verifies_the_certificate_and_its_name(root, tmp_path):
    authority, certificate = ftp.certify(tmp_path)
    with ftp.pyftpdlib(root, certificate) as settings:
        with pytest.raises(ReceiverError, match="certificate is not trusted"):
            trial(settings, tmp_path)
        assert "can be written" in trial(settings, tmp_path, ca_file=str(authority))
    authority, certificate = ftp.certify(tmp_path, "other.example")
    with (
        ftp.pyftpdlib(root, certificate) as settings,
        pytest.raises(ReceiverError, match="mismatch"),
    ):
        trial(settings, tmp_path, ca_file=str(authority))


def test_sftp_gives_no_password_to_a_server_whose_key_is_unknown(root, tmp_path):
    with ftp.asyncssh_server(root, logins := []) as settings:
        for host_key in ("", "SHA256:" + "A" * 43):
            with pytest.raises(ReceiverError, match='not in "host_key"') as caught:
                trial(settings, tmp_path, host_key=host_key)
        assert not logins
        shown = next(word for word in str(caught.value).split() if word.startswith("SHA256:"))
        for host_key in (shown.rstrip(","), f"# a comment\n[host]:22 {settings['host_key']}"):
            assert "can be written" in trial(settings, tmp_path, host_key=host_key)
        with pytest.raises(ReceiverError, match="Authentication failed"):
            trial(settings, tmp_path, password="wrong")
        pipeline = Pipeline(root, settings)
        with closing(Sender(FiledropAgent, settings, tmp_path, catch_up=pipeline.catch_up)) as s:
            assert s.send(TALK) == {"a": Delivered()}


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("host_key", "yes", "must be a fingerprint"),
        ("private_key", __file__, "no private key"),
        ("private_key", "/no/such/key", "No such file"),
        ("username", "", "needs a"),
    ],
)
def test_bad_sftp_settings_name_their_cause(tmp_path, name, value, cause):
    with pytest.raises(SettingError, match=cause):
        trial({"url": "sftp://127.0.0.1", "username": "curator"}, tmp_path, **{name: value})


@pytest.mark.parametrize(("scheme", "late"), [("ftp", 0), ("ftps", 0), ("sftp", 0), ("sftp", 1)])
def test_a_server_that_drips_is_given_up(scheme, late, tmp_path, monkeypatch):
    """On a busy machine the caller wakes late, after the client has given up by itself."""
    monkeypatch.setattr(remote, "wait", lambda futures, seconds: wait(futures, seconds + late))

    def drip(sock):
        while True:
            sock.sendall(b"220-Welcome\r\n")
            time.sleep(0.05)

    with hostile.serving(drip) as address, pytest.raises(ReceiverError, match="No answer within"):
        trial({"url": f"{scheme}://{address}", "timeout": "0.2"} | ftp.LOGIN, tmp_path)


class NoFarewell(TLS_DTPHandler):
    """As IIS: it sends no close_notify, and leaves the connection open after an upload."""

    left_open = []

    def _do_ssl_shutdown(self):
        if self.receive:
            self.left_open.append(socket.socket(fileno=os.dup(self.socket.fileno())))
        self._ssl_established = False
        self.close()

    def close(self):
        if self._ssl_established:
            return self._do_ssl_shutdown()
        return super().close()


def deliver(root, settings, tmp_path):
    pipeline = Pipeline(root, settings)
    with closing(Sender(FiledropAgent, settings, tmp_path, catch_up=pipeline.catch_up)) as sender:
        return sender.send(replace(TALK, text="word " * 500_000))["a"]


def test_ftps_needs_no_farewell_from_the_server(root, tmp_path):
    authority, certificate = ftp.certify(tmp_path)
    with ftp.pyftpdlib(root, certificate, dtp_handler=NoFarewell) as settings:
        outcome = deliver(
            root, settings | {"ca_file": authority, "timeout": 5, "format": "xml"}, tmp_path
        )
    assert NoFarewell.left_open
    while NoFarewell.left_open:
        NoFarewell.left_open.pop().close()
    assert outcome == Delivered()


def test_an_ftp_server_may_speak_latin_1(root, tmp_path):
    (root / "acks").mkdir()
    (root / "acks/Prüfung.txt").touch()
    with ftp.pyftpdlib(root, banner="Grüß Gott", encoding="latin-1") as settings:
        assert "can be written" in trial(settings, tmp_path)


def test_an_sftp_server_may_hold_a_name_in_latin_1(root, tmp_path):
    (root / "acks").mkdir()
    for folder in (root, root / "acks"):
        (folder / os.fsdecode(b"Pr\xfcfung.txt")).touch()
    with ftp.asyncssh_server(root, []) as settings:
        assert "can be written" in trial(settings, tmp_path)


def test_any_true_key_of_a_server_is_recognised(root, tmp_path):
    keys = [asyncssh.generate_private_key(kind) for kind in ("ssh-rsa", "ecdsa-sha2-nistp256")]
    with ftp.asyncssh_server(root, [], keys) as settings:
        for key in keys:
            for host_key in (key.get_fingerprint(), key.export_public_key().decode()):
                assert "can be written" in trial(settings, tmp_path, host_key=host_key)


@pytest.mark.parametrize(
    ("kind", "layout", "passphrase", "password"),
    [
        ("ssh-rsa", "pkcs8-pem", None, ""),
        ("ssh-rsa", "pkcs1-pem", "phrase", "phrase"),
        ("ssh-ed25519", "pkcs8-pem", "phrase", "phrase"),
        ("ssh-ed25519", "openssh", None, "left over"),
        ("ecdsa-sha2-nistp256", "pkcs8-pem", None, "left over"),
    ],
)
def test_a_private_key_works_in_any_usual_form(root, tmp_path, kind, layout, passphrase, password):
    key = asyncssh.generate_private_key(kind)
    key.write_private_key(tmp_path / "key", layout, passphrase)
    with ftp.asyncssh_server(root, logins := [], user_key=key) as settings:
        said = trial(settings, tmp_path, private_key=tmp_path / "key", password=password)
    assert ("can be written" in said, logins) == (True, [])
