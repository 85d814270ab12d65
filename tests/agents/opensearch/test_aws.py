"""Signing, against a stand-in on loopback that works out Signature Version 4 by itself."""

import hmac
import os
import re
from hashlib import sha256
from urllib.parse import parse_qsl, quote

import orjson
import pytest

from pushsync_plugin.agents.opensearch import aws
from pushsync_plugin.errors import ReceiverError, SettingError
from tests.receivers.hostile import read_request, serving

KEYS = {"aws_access_key": "AKIADUMMY", "aws_secret_key": "dummy-secret"}
REGION = {"aws_region": "eu-west-1"}


@pytest.fixture(autouse=True)
def no_real_credentials(monkeypatch, tmp_path):
    """Leave botocore no file to read, and no metadata address to ask."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    aws._own_credentials.cache_clear()
    yield
    aws._own_credentials.cache_clear()


def is_signed(request):
    head, _, body = request.partition(b"\r\n\r\n")
    first, *lines = head.decode().split("\r\n")
    method, target, _ = first.split()
    path, _, query = target.partition("?")
    headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
    pattern = r"AWS4-HMAC-SHA256 Credential=AKIADUMMY/(.*), SignedHeaders=(.*), Signature=(.*)"
    scope, names, given = re.fullmatch(pattern, headers["authorization"]).groups()
    canonical = [
        method,
        quote(path),
        "&".join(f"{name}={quote(value, safe='')}" for name, value in sorted(parse_qsl(query))),
        "".join(f"{name}:{headers[name]}\n" for name in names.split(";")),
        names,
        sha256(body).hexdigest(),
    ]
    digest = sha256("\n".join(canonical).encode()).hexdigest()
    key, time = b"AWS4dummy-secret", headers["x-amz-date"]
    signed = f"AWS4-HMAC-SHA256\n{time}\n{scope}\n{digest}"
    for part in (time[:8], "eu-west-1", "es", "aws4_request", signed):
        key = hmac.digest(key, part.encode(), "sha256")
    return "host" in names and key.hex() == given


@pytest.fixture
def domain():
    def converse(sock):
        while request := read_request(sock):
            token = re.search(rb"X-Amz-Security-Token: \S+|$", request)[0].decode()
            refusal = 403, {"message": f"The signature does not match. {token}"}
            status, answer = (200, {}) if is_signed(request) else refusal
            body = orjson.dumps(answer)
            sock.sendall(
                b"HTTP/1.1 %d -\r\nContent-Length: %d\r\n\r\n%b" % (status, len(body), body)
            )

    with serving(converse) as address:
        yield f"http://{address}"


def call(sender):
    with sender.agent() as agent:
        agent.call("GET", "caf%C3%A9-pushsync-*/_alias")
        return agent.call("POST", "site/_bulk?refresh=true&filter_path=errors,items.*.a", b"{}\n")


def test_requests_are_signed_with_the_given_keys(domain, sender_with):
    assert call(sender_with(url=domain, **REGION, **KEYS)).ok
    with pytest.raises(ReceiverError, match="signature does not match"):
        call(sender_with(url=domain, **REGION, **KEYS | {"aws_secret_key": "wrong"}))


def test_the_machines_credentials_are_used_and_never_quoted(domain, sender_with, monkeypatch):
    sender = sender_with(url=domain, **REGION)
    with pytest.raises(ReceiverError, match="no AWS credentials"):
        call(sender)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIADUMMY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "dummy-token")
    assert call(sender).ok
    with pytest.raises(ReceiverError, match=r"Security-Token: \*\*\*"):
        call(sender_with(url=domain, aws_region="us-east-1"))


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        (KEYS, "aws_region"),
        (REGION | {"aws_access_key": "AKIADUMMY"}, "aws_secret_key"),
        (REGION | {"username": "ada"}, "username"),
        ({"other_nodes": "http://ada:secret@127.0.0.1"}, "other_nodes"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(sender_with, settings, named):
    with pytest.raises(SettingError, match=named):
        sender_with(url="http://127.0.0.1", **settings)
