import io
from base64 import b64decode
from contextlib import contextmanager
from uuid import uuid4

import pytest

from pushsync_plugin.agents.amqp import AmqpAgent
from pushsync_plugin.errors import ReceiverError
from pushsync_plugin.records import File
from pushsync_plugin.testing import AgentConformance, Receiver
from tests.receivers import hostile
from tests.receivers.rabbitmq import take

pytestmark = pytest.mark.outside


@pytest.fixture
def queue(channel):
    return channel.queue_declare(uuid4().hex, durable=True, auto_delete=False).queue


@pytest.fixture
def run(host, broker, queue):
    """Adds the agent with these settings at its first call, and runs a cycle."""

    def run(**settings):
        if not host.manager.agent_names():
            host.manager.add_agent("q", "amqp", settings=broker.settings | {"queue": queue})
        host.manager.update_agent("q", settings=settings)
        return host.manager.run("q")

    return run


def keys(messages):
    return sorted({message["key"] for message in messages})


class Consumer(Receiver):
    """The agent reaches the broker through a relay, which can fail."""

    def __init__(self, broker, channel, queue):
        self._broker, self._channel, self._queue = broker, channel, queue
        self._latest, self._fault = {}, None

    def relay(self, sock):
        if self._fault == "outage":
            return sock.close()
        address = f"127.0.0.1:{self._broker.port}"
        hostile.relay(sock, address, lambda data: self._fault == "loss" and b'"event"' in data)

    def content(self, key):
        return self._latest[key]

    def holdings(self):
        for message in take(self._channel, self._queue):
            self._latest[message["key"]] = message.get("record")
        return [(key, record["title"]) for key, record in self._latest.items() if record]

    def outage(self):
        return self._failing("outage")

    def losing_replies(self):
        return self._failing("loss")

    @contextmanager
    def _failing(self, fault):
        self._fault = fault
        yield
        self._fault = None


class TestAmqp(AgentConformance):
    agent_type = AmqpAgent
    can_refuse = False  # A broker refuses only by size, which has a test below.

    @pytest.fixture
    def receiver(self, broker, channel, queue):
        consumer = Consumer(broker, channel, queue)
        with hostile.serving(consumer.relay) as address:
            consumer.settings = broker.settings | {"url": f"amqp://{address}", "queue": queue}
            yield consumer


def test_a_consumer_hears_each_event_with_a_rising_version(host, run, channel, queue):
    for edit in (host.put, lambda key: host.change(key, title="Edited"), host.delete):
        edit("a")
        run()
    messages = take(channel, queue)
    assert [message["event"] for message in messages] == ["added", "changed", "removed"]
    assert messages[0]["version"] < messages[1]["version"] < messages[2]["version"]


def test_a_returned_message_is_not_delivered(host, run, channel, queue):
    host.put("a")
    exchange = uuid4().hex
    assert 'no queue "missing"' in run(queue="missing").error
    assert "no exchange" in run(queue="", exchange=exchange).error
    channel.exchange_declare(exchange, "topic")
    assert "No queue is bound" in run().error
    assert not host.manager.failed("q")
    channel.queue_bind(queue, exchange, "records")
    assert run().sent == 1
    assert keys(take(channel, queue)) == ["a"]


def test_what_a_full_queue_turns_down_is_sent_later(host, run, channel):
    limits = {"x-max-length": 3, "x-overflow": "reject-publish"}
    small = channel.queue_declare(uuid4().hex, durable=True, arguments=limits).queue
    for key in "abcde":
        host.put(key)
    first = run(queue=small)
    assert "may be full" in first.error
    taken = take(channel, small)
    assert first.sent == len(taken) == 3
    run()
    assert keys(taken + take(channel, small)) == list("abcde")


def test_a_message_over_the_brokers_limit_fails_alone(host, run, broker, channel, queue):
    for key in "abcde":
        host.put(key, text="x" * broker.largest_message if key in "bd" else "")
    assert not run().error
    assert keys(take(channel, queue)) == ["a", "c", "e"]
    failed = host.manager.failed("q")
    assert [each.key for each in failed] == ["b", "d"]
    assert "max_message_size" in failed[0].reason


def test_a_file_is_enclosed_only_up_to_the_size_that_was_set(host, run, channel, queue):
    host.put("small", file=File("s.png", "image/png", 3, "1", _content))
    host.put("large", file=File("l.png", "image/png", 2000, "2", _content))
    host.put("lost", file=File("m.png", "image/png", 3, "3", io.FileIO))
    run(max_file_size="1 kB")
    contents = {each["key"]: each.get("content") for each in take(channel, queue)}
    assert b64decode(contents.pop("small")) == _content().read()
    assert contents == {"large": None}
    assert "file cannot be read" in host.manager.failed("q")[0].reason


def _content():
    return io.BytesIO(b"\x89\x00\xff")


@pytest.mark.parametrize("size", [10, 3_900_000])
def test_a_broker_short_of_memory_is_waited_for_only_so_long(
    host, run, broker, channel, queue, size
):
    host.put("a", text="x" * size)
    host.put("b", text="x" * size)
    broker.control("set_vm_memory_high_watermark", "0")
    try:
        blocked = run(timeout=1)
    finally:
        broker.control("set_vm_memory_high_watermark", "0.6")
    assert "blocks publishers" in blocked.error
    assert not blocked.sent
    assert run(timeout="").sent == 2
    assert keys(take(channel, queue)) == ["a", "b"]


def test_a_wrong_password_or_virtual_host_fails_no_record(host, run, broker):
    host.put("a")
    assert "ACCESS_REFUSED" in run(password="mistaken").error
    assert "vhost a/b not found" in run(password=broker.password, url=f"{broker.url}/a%2Fb").error
    assert not host.manager.failed("q")
    assert run(url=f"{broker.url}/%2F").sent == 1


def test_tls_verifies_the_certificate_and_its_name(host, run, broker, certificates):
    host.put("a")
    assert "not trusted" in run(url=broker.tls_url).error
    by_name = broker.tls_url.replace("127.0.0.1", "localhost")
    assert "mismatch" in run(url=by_name, ca_file=certificates[0]).error
    assert run(url=broker.tls_url).sent == 1


def test_large_batches_pass_both_ways_over_tls(host, run, broker, channel, certificates):
    with host.editing():
        for number in range(600):
            host.put(f"talk-{number}", text="x" * 20_000)
    name = uuid4().hex
    returned = run(url=broker.tls_url, ca_file=certificates[0], queue=name)
    assert (returned.sent, "has no queue" in returned.error) == (0, True)
    quorum = {"x-queue-type": "quorum"}
    channel.queue_declare(name, durable=True, auto_delete=False, arguments=quorum)
    assert run().sent == 600
    assert channel.queue_delete(name) == 600


def test_a_trial_counts_consumers_and_misses_a_queue(host, run):
    run()
    assert "Consumers: 0" in host.manager.test_agent("q")
    with pytest.raises(ReceiverError, match="no queue 'missing'"):
        host.manager.test_agent("q", settings={"queue": "missing"})


def test_what_was_confirmed_survives_a_crash_of_the_broker(host, broker):
    with broker.channel() as channel:
        queue = channel.queue_declare(uuid4().hex, durable=True, auto_delete=False).queue
    broker.save_declarations()
    with host.editing():
        for number in range(1200):
            host.put(f"talk-{number}")
    host.manager.add_agent("q", "amqp", settings=broker.settings | {"queue": queue})
    assert host.manager.run("q", limit=1000).sent == 1000
    broker.kill()
    try:
        assert host.manager.run("q").error
    finally:
        broker.start()
    assert host.manager.run("q").sent == 200
    with broker.channel() as channel:
        assert len(keys(take(channel, queue))) == 1200


def test_a_user_who_may_only_publish_passes_the_trial(host, broker, channel, queue):
    """From 4.2.6 on, RabbitMQ checks a passive declaration as this one does a real one."""
    broker.control("add_user", "publisher", "publisher-password")
    broker.control("set_permissions", "publisher", "^$", "^amq.default$", "^$")

    def relay(sock):
        passive, real = (b"%c%b%c" % (len(queue), queue.encode(), flags) for flags in (9, 8))
        address = f"127.0.0.1:{broker.port}"
        hostile.relay(sock, address, alter=lambda data: data.replace(passive, real))

    with hostile.serving(relay) as address:
        login = {"username": "publisher", "password": "publisher-password"}
        settings = {"url": f"amqp://{address}", "queue": queue} | login
        host.manager.add_agent("q", "amqp", settings=settings)
        assert "may not look" in host.manager.test_agent("q")
        host.put("a")
        assert host.manager.run("q").sent == 1
