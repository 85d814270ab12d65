"""The amqp and filedrop agents: pipelined confirms, and their cost as the job grows."""

import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import amqp

from benchmarks.table import Row
from pushsync_plugin.agents import AgentContext
from pushsync_plugin.agents.amqp import AmqpAgent
from pushsync_plugin.agents.filedrop import FiledropAgent
from pushsync_plugin.changes import DELIVERED, Change
from pushsync_plugin.records import Person, Record
from pushsync_plugin.settings import resolve_settings
from tests.receivers.rabbitmq import RabbitMQ

BATCH = 500


def measure(scale: float) -> Iterator[Row]:
    size = max(2 * BATCH, int(20_000 * scale))
    with TemporaryDirectory() as folder:
        yield from _queue(Path(folder), size)
        for format in ("tsv", "xml"):
            few, many = (_drop(Path(folder), format, count) for count in (size // 10, size))
            yield Row(
                f"filedrop, {format}: a record written and acknowledged, of {size:,}",
                "the same among a tenth as many",
                many / few,
                1.5,
                at_least=False,
                detail=f"{1 / many:,.0f} records/s",
            )


def _queue(folder, size):
    with RabbitMQ() as broker, broker.channel() as channel:
        channel.queue_declare("talks", durable=True, auto_delete=False)
        with _agent(AmqpAgent, broker.settings | {"queue": "talks"}, folder) as agent:
            started = time.perf_counter()
            for changes in _batches(agent, size):
                assert set(agent.push(changes).values()) == {DELIVERED}
            ours = size / (time.perf_counter() - started)
        started = time.perf_counter()
        for change in changes:
            message = amqp.Message(change.payload, delivery_mode=2)
            channel.basic_publish_confirm(message, "", "talks", mandatory=True)
        single = len(changes) / (time.perf_counter() - started)
    detail = f"{ours:,.0f} records/s"
    yield Row("amqp: confirmed messages", "awaiting each confirm", ours / single, 3, detail=detail)


def _drop(folder, format, size):
    """Seconds for each record."""
    root, tickets = folder / f"{format}-{size}", []
    with _agent(FiledropAgent, {"path": str(root), "format": format}, folder) as agent:
        started = time.perf_counter()
        for changes in _batches(agent, size):
            tickets.append(agent.push(changes).ticket)
            rows = "".join(f"{change.key},ok\n" for change in changes)
            (root / "acks" / f"{tickets[-1].split()[0]}.ack").write_text(rows)
        assert sum(len(receipt.outcomes) for receipt in agent.poll(tickets)) == size
        return (time.perf_counter() - started) / size


def _agent(agent_type, settings, folder):
    return closing(
        agent_type(resolve_settings(agent_type.schema, settings), AgentContext("bench", folder))
    )


def _batches(agent, size):
    fields = {"description": "What it is about, in short. " * 30, "people": (Person("A speaker"),)}
    for start in range(0, size, BATCH):
        numbers = range(start, min(size, start + BATCH))
        records = [Record(f"talk-{n}", "contribution", f"Talk {n}", **fields) for n in numbers]
        yield [Change(each.key, start + 1, each, agent.render(each)) for each in records]
