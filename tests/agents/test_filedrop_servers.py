"""The filedrop agent against real FTP, FTPS and SFTP servers."""

import shutil
import time
from contextlib import closing

import pytest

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


@pytest.mark.parametrize("scheme", ["ftp", "ftps", "sftp"])
def test_a_server_that_drips_is_given_up(scheme, tmp_path):
    def drip(sock):
        while True:
            sock.sendall(b"220-Welcome\r\n")
            time.sleep(0.05)

    with hostile.serving(drip) as address, pytest.raises(ReceiverError, match="No answer within"):
        trial({"url": f"{scheme}://{address}", "timeout": "0.2"} | ftp.LOGIN, tmp_path)
