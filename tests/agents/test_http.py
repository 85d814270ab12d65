import gzip
import socket
import ssl
import struct
import subprocess
import threading
import time
from contextlib import closing, contextmanager
from email.utils import formatdate
from itertools import cycle
from pathlib import Path

import pytest

from pushsync_plugin.agents import AgentContext
from pushsync_plugin.agents.citadel import CitadelAgent
from pushsync_plugin.agents.http import RequestFailed
from pushsync_plugin.agents.opensearch import OpenSearchAgent
from pushsync_plugin.agents.webhook import WebhookAgent
from pushsync_plugin.changes import DELIVERED, Change, Refused, Unavailable
from pushsync_plugin.errors import ReceiverError, SettingError
from pushsync_plugin.records import Record
from pushsync_plugin.settings import resolve_settings, update_settings
from tests.receivers.hostile import read_request, relay, serving
from tests.receivers.webhook import WebhookReceiver

# Hostile receivers here never finish, so an agent that waits without bound hits this.
pytestmark = pytest.mark.timeout(20)

REQUIRED = {WebhookAgent: {}, OpenSearchAgent: {"index": "site"}, CitadelAgent: {"token": "t0k3n"}}


def agent_for(kind=WebhookAgent, may_send=lambda: True, **typed):
    settings = resolve_settings(
        kind.schema, update_settings(kind.schema, {}, REQUIRED[kind] | typed)
    )
    kind.check_settings(settings)
    return closing(kind(settings, AgentContext("test", Path(), may_send)))


def push(agent, count=4, size=0):
    records = [Record(f"k{n}", "event", description="x" * size) for n in range(count)]
    try:
        answer = agent.push([Change(each.key, 1, each, agent.render(each)) for each in records])
    except RequestFailed as failure:
        answer = failure.outcome()
    return [answer[each.key] if isinstance(answer, dict) else answer for each in records]


def reply(status, body=b"", *headers):
    lines = [f"HTTP/1.1 {status} -", f"Content-Length: {len(body)}", *headers, "", ""]
    return "\r\n".join(lines).encode() + body


def says(start, then=b"", pause=0.0):
    def behave(sock):
        sock.sendall(start)
        while then:
            sock.sendall(then)
            time.sleep(pause)

    return behave


def resets(sock):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


@contextmanager
def answering(behave):
    requests = []

    def converse(sock):
        while request := read_request(sock):
            if request.startswith(b"GET /api/records/"):  # Let Citadel's agent get to its write.
                sock.sendall(reply(200, b'{"hits": {"total": 0, "hits": []}}'))
            else:
                requests.append(request)
                behave(sock)

    with serving(converse) as address:
        yield f"http://{address}", requests


OK = b"HTTP/1.1 200 OK\r\n"
NO_STATUS = {
    "hangs": says(b""),
    "resets": resets,
    "drips a status line": says(b"HTTP/1.1 200 ", b"O", 0.01),
    "drips a header": says(OK + b"X: ", b"x", 0.01),
    "sends headers without end": says(OK, b"X: y\r\n" * 100),
    "asks to continue for ever": says(b"", b"HTTP/1.1 100 Continue\r\n\r\n", 0.001),
    "is no HTTP server": says(b"SSH-2.0-server\r\n"),
}
BAD_BODY = {
    "drips a body": says(OK + b"Content-Length: 99999\r\n\r\n", b"x", 0.01),
    "drips chunks": says(OK + b"Transfer-Encoding: chunked\r\n\r\n", b"1\r\nx\r\n", 0.01),
    "sends a body without end": says(OK + b"\r\n", b"x" * 1_000_000),
    "sends broken chunks": says(OK + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n"),
    "sends a gzip bomb": says(
        reply(200, gzip.compress(bytes(10**7)) * 300, "Content-Encoding: gzip")
    ),
    "shows a login page": says(reply(200, b"<html>\xff Log in</html>")),
    "sends other JSON": says(reply(200, b'{"items": 1, "metadata": []}')),
    "sends deep JSON": says(reply(200, b"[" * 100_000)),
}


@pytest.mark.parametrize("kind", REQUIRED)
@pytest.mark.parametrize("habit", NO_STATUS | BAD_BODY)
def test_a_hostile_receiver_costs_one_request_and_no_record(kind, habit):
    with (
        answering((NO_STATUS | BAD_BODY)[habit]) as (url, requests),
        agent_for(kind, url=url, timeout=0.25) as agent,
    ):
        outcomes = push(agent)
    assert len(requests) == 1
    if kind is WebhookAgent and habit in BAD_BODY:
        assert outcomes == [DELIVERED] * 4
    else:
        assert all(isinstance(each, Unavailable) for each in outcomes)
        assert outcomes[0].unanswered
        assert outcomes[0].reason.isprintable()
        assert len(outcomes[0].reason) < 500


def test_a_reply_past_the_limit_is_not_read_to_its_end():
    with (
        answering(BAD_BODY["sends a body without end"]) as (url, _),
        agent_for(CitadelAgent, url=url) as agent,
    ):
        assert "larger than 32,000,000 bytes" in push(agent)[0].reason


@pytest.mark.parametrize("sip", [0, 1000])
def test_a_receiver_that_reads_slowly_or_not_at_all_is_given_up(sip):
    def behave(sock):
        while sip and sock.recv(sip):
            time.sleep(0.01)

    with serving(behave) as address, agent_for(url=f"http://{address}", timeout=0.3) as agent:
        [outcome] = push(agent, count=1, size=30_000_000)
    assert outcome.unanswered
    assert "within 0.3 s" in outcome.reason


def test_a_tls_handshake_that_drips_is_given_up_with_nothing_sent():
    with (
        serving(says(b"\x16\x03\x03\x3f\x00", b"\x02", 0.01)) as address,
        agent_for(url=f"https://{address}", timeout=0.2) as agent,
    ):
        assert not push(agent)[0].unanswered


def test_a_name_lookup_that_hangs_is_given_up(monkeypatch):
    over = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: over.wait() and [])
    with agent_for(url="http://localhost", connect_timeout=0.1) as agent:
        outcome = push(agent)[0]
    over.set()
    assert "in time" in outcome.reason
    assert not outcome.unanswered


def test_an_unknown_name_is_explained(monkeypatch):
    def fail(*_):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", fail)
    with (
        agent_for(url="http://localhost") as agent,
        pytest.raises(ReceiverError, match="not known"),
    ):
        agent.test()


def test_a_closed_port_is_explained_and_leaves_nothing_in_flight():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with agent_for(url=f"http://127.0.0.1:{unheard.getsockname()[1]}") as agent:
            outcome = push(agent)[0]
    assert "Nothing listens" in outcome.reason
    assert not outcome.unanswered


def test_a_web_page_in_place_of_the_receiver_is_named_by_its_title():
    page = says(reply(200, b"<html><head><title> Log in </title></head>"))
    with answering(page) as (url, _), agent_for(OpenSearchAgent, url=url) as agent:
        assert push(agent)[0].reason.endswith('receiver does: a page titled "Log in"')


def test_an_interim_reply_is_not_taken_for_the_answer():
    hints = b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
    with answering(says(hints + reply(200))) as (url, _), agent_for(url=url) as agent:
        assert push(agent) == [DELIVERED] * 4


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_is_not_followed(status):
    with (
        WebhookReceiver(secret=None) as elsewhere,
        answering(says(reply(status, b"", f"Location: {elsewhere.url}"))) as (url, _),
        agent_for(url=url, token="t0k3n") as agent,
    ):
        assert elsewhere.url in push(agent)[0].reason
    assert not elsewhere.headers


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("120", 120),
        ("Sat, 01 Jan 2000 00:02:00 GMT", 120),
        ("Sat Jan  1 00:02:00 2000", 120),
        (formatdate(0, usegmt=True), None),
        ("9" * 400, 3600),
        ("-5", None),
        ("nan", None),
        ("soon", None),
    ],
)
def test_retry_after_is_passed_on_within_reason(status, header, seconds, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 946684800)
    with (
        answering(says(reply(status, b"", f"Retry-After: {header}"))) as (url, requests),
        agent_for(url=url, max_request_size=1000) as agent,
    ):
        assert {each.retry_after for each in push(agent, count=10)} == {seconds}
    assert len(requests) == 1


@pytest.mark.parametrize(
    ("status", "kind", "unanswered"),
    [(status, Refused, None) for status in (400, 413, 422)]
    + [(status, Unavailable, False) for status in (401, 403, 404, 409, 500, 503)]
    + [(status, Unavailable, True) for status in (502, 504)],
)
def test_a_status_says_whose_fault_it_is(status, kind, unanswered):
    with answering(says(reply(status, b"Why."))) as (url, _), agent_for(url=url) as agent:
        [outcome] = push(agent, count=1)
    assert isinstance(outcome, kind)
    assert f"(HTTP {status}): Why." in outcome.reason
    assert getattr(outcome, "unanswered", None) is unanswered


def test_splitting_stops_at_an_outage_and_keeps_what_was_delivered():
    statuses = iter([422, 200, 504])
    with (
        answering(lambda sock: sock.sendall(reply(next(statuses)))) as (url, requests),
        agent_for(url=url, max_request_size=2000) as agent,
    ):
        outcomes = push(agent, count=8)
    assert len(requests) == 3
    assert outcomes[:2] == [DELIVERED] * 2
    assert [each.unanswered for each in outcomes[2:]] == [True] * 2 + [False] * 4


def test_a_rate_limit_slows_a_batch_of_several_requests_and_does_not_end_it():
    answers = cycle([reply(204), reply(429, b"", "Retry-After: 0.01")])
    with (
        answering(lambda sock: sock.sendall(next(answers))) as (url, requests),
        agent_for(url=url, max_request_size=1000) as agent,
    ):
        assert push(agent, size=1000) == [DELIVERED] * 4
    assert len(requests) == 7


def test_requests_are_bounded_by_bytes_and_share_a_connection():
    sockets = set()
    with (
        answering(lambda sock: sockets.add(sock) or sock.sendall(reply(200))) as (url, requests),
        agent_for(url=url, max_request_size="10 kB") as agent,
    ):
        assert push(agent, count=20, size=2000) == [DELIVERED] * 20
    assert max(len(each.partition(b"\r\n\r\n")[2]) for each in requests) <= 10_000
    assert (len(requests), len(sockets)) == (5, 1)


@pytest.mark.parametrize("kind", REQUIRED)
def test_a_job_that_lost_its_lease_sends_nothing(kind):
    with (
        answering(says(reply(200))) as (url, requests),
        agent_for(kind, may_send=lambda: False, url=url) as agent,
    ):
        assert not any(each.unanswered for each in push(agent))
    assert not requests


@pytest.mark.parametrize(
    ("kind", "login", "header"),
    [
        (WebhookAgent, {"username": "zoë", "password": "pässword"}, "Basic em/Dqzpww6Rzc3dvcmQ="),
        (WebhookAgent, {"token": " Bearer t0k3n "}, "Bearer t0k3n"),
        (OpenSearchAgent, {"api_key": "a2V5"}, "ApiKey a2V5"),
    ],
)
def test_credentials_are_sent_and_never_repeated(kind, login, header):
    echo = says(reply(401, f"Bad {header} {login.get('password')}".encode()))
    with answering(echo) as (url, requests), agent_for(kind, url=url, **login) as agent:
        reason = push(agent)[0].reason
    assert f"Authorization: {header}\r\n".encode() in requests[0]
    assert "does not accept the credentials" in reason
    assert header.split()[1] not in reason
    assert "pässword" not in reason


def test_the_environment_adds_neither_proxy_nor_credentials(monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login someone password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("no_proxy", "")
    with answering(says(reply(200))) as (proxy, proxied), WebhookReceiver() as receiver:
        monkeypatch.setenv("http_proxy", proxy)
        with agent_for(**receiver.settings) as agent:
            agent.test()
    assert "Authorization" not in receiver.headers[0]
    assert not proxied


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    for name, protection in (("server", "-nodes"), ("client", "-passout pass:open-sesame")):
        command = (
            f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 {protection} "
            f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


def secure(pem, wants_certificate=False):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pem / "client")
    context.load_cert_chain(pem / "server", pem / "server.key")
    context.verify_mode = ssl.CERT_REQUIRED if wants_certificate else ssl.CERT_NONE
    return WebhookReceiver(tls=context)


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
def test_a_certificate_must_be_trusted_unless_the_check_is_off(pem):
    with secure(pem) as receiver:
        with agent_for(**receiver.settings) as agent:
            assert "is not trusted" in push(agent)[0].reason
        assert not receiver.headers
        for trust in ({"ca_file": pem / "server"}, {"verify_tls": "no"}):
            with agent_for(**receiver.settings, **trust) as agent:
                assert push(agent, size=100_000) == [DELIVERED] * 4


def test_a_refusal_that_comes_over_tls_before_the_body_is_read_is_understood(pem):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(pem / "server", pem / "server.key")

    def refuse_early(sock):
        with context.wrap_socket(sock, server_side=True) as secured:
            secured.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            secured.recv(1000)
            secured.sendall(reply(413))

    with (
        serving(refuse_early) as address,
        agent_for(url=f"https://{address}", ca_file=pem / "server") as agent,
    ):
        [outcome] = push(agent, count=1, size=20_000_000)
    assert outcome == Refused("The receiver finds the request too large (HTTP 413).")


def test_a_certificate_for_another_name_is_not_trusted(pem):
    with secure(pem) as receiver:
        url = receiver.url.replace("127.0.0.1", "localhost")
        with agent_for(url=url, ca_file=pem / "server") as agent:
            assert "mismatch" in push(agent)[0].reason


def test_an_authority_that_names_no_key_usage_is_trusted(tmp_path):
    """Elasticsearch makes such a one, which Python 3.13 would reject."""
    (tmp_path / "bare.conf").write_text("[req]\ndistinguished_name = name\n[name]\n")
    new = "openssl req -config bare.conf -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc"
    for arguments in (
        "-keyout ca.key -out ca -subj /CN=authority -addext basicConstraints=critical,CA:TRUE",
        "-keyout server.key -out server -subj /CN=node -CA ca -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1",
    ):
        subprocess.run(f"{new} {arguments}".split(), cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "client").symlink_to("ca")
    with (
        secure(tmp_path) as receiver,
        agent_for(**receiver.settings, ca_file=tmp_path / "ca") as agent,
    ):
        assert push(agent) == [DELIVERED] * 4


def test_a_client_certificate_is_shown(pem):
    client = {"client_certificate": pem / "client", "client_key": pem / "client.key"}
    with secure(pem, wants_certificate=True) as receiver:
        settings = receiver.settings | {"ca_file": pem / "server"}
        with agent_for(**settings) as agent:
            assert isinstance(push(agent)[0], Unavailable)
        with agent_for(**settings, **client, client_key_password="open-sesame") as agent:
            assert push(agent) == [DELIVERED] * 4
        with pytest.raises(SettingError, match="key and password"):
            agent_for(**settings, **client)


def test_https_to_a_plain_server_is_explained():
    with serving(says(reply(400))) as address, agent_for(url=f"https://{address}") as agent:
        assert "speaks https" in push(agent)[0].reason


def test_a_proxy_gets_its_password_and_the_receiver_does_not(pem):
    heard = []
    with secure(pem) as receiver:

        def tunnel(sock):
            heard.append(read_request(sock))
            sock.sendall(OK + b"\r\n")
            relay(sock, receiver.url.split("/")[2])

        with serving(tunnel) as address:
            proxy = f"http://me:p%40ss@{address}"
            with agent_for(**receiver.settings, ca_file=pem / "server", proxy=proxy) as agent:
                assert push(agent) == [DELIVERED] * 4
    assert heard[0].startswith(b"CONNECT 127.0.0.1:")
    assert b"Proxy-Authorization: Basic bWU6cEBzcw==" in heard[0]
    assert "Proxy-Authorization" not in receiver.headers[0]


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("behave", [says(reply(407)), NO_STATUS["drips a header"]])
def test_a_proxy_that_refuses_or_drips_is_an_outage(scheme, behave):
    with (
        answering(behave) as (proxy, requests),
        agent_for(url=proxy.replace("http", scheme), proxy=proxy, timeout=0.25) as agent,
    ):
        assert isinstance(push(agent)[0], Unavailable)
    assert requests[0].startswith(b"POST http://" if scheme == "http" else b"CONNECT")


@pytest.mark.parametrize(
    ("typed", "field"),
    [
        ({"url": "127.0.0.1:9200"}, "url"),
        ({"proxy": "socks5://me:hunter2@127.0.0.1"}, "proxy"),
        ({"ca_file": Path(__file__).with_name("absent.pem")}, "ca_file"),
        ({"ca_file": __file__}, "ca_file"),
        ({"client_key": __file__}, "client_key"),
        ({"password": "hunter2"}, "username"),
        ({"username": "me", "token": "hunter2"}, "token"),
        ({"secret": "whsec_hunter2é"}, "secret"),
        ({"kind": OpenSearchAgent, "index": "Site"}, "index"),
        ({"kind": OpenSearchAgent, "index": "site*"}, "index"),
        ({"kind": CitadelAgent, "omit": "extra"}, "omit"),
    ],
)
def test_a_wrong_setting_is_named_without_its_secret(typed, field):
    with pytest.raises(SettingError) as error:
        agent_for(**{"url": "https://127.0.0.1"} | typed)
    assert error.value.field == field
    assert "hunter2" not in str(error.value)


def test_one_request_can_have_its_own_node_and_time_out():
    with (
        serving(says(b"")) as silent,
        WebhookReceiver() as other,
        agent_for(url=other.url) as agent,
    ):
        with pytest.raises(ReceiverError, match=f"from {silent} within 0.1 s"):
            agent.request("POST", timeout=0.1, node=f"http://{silent}")
        assert agent.request("POST").status == 401
