"""The amqp agent and the extractors share one real broker."""

import pytest

from tests.receivers.ftp import certify
from tests.receivers.rabbitmq import RabbitMQ


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return certify(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="session")
def broker(certificates):
    with RabbitMQ(certificates[1]) as broker:
        yield broker


@pytest.fixture
def channel(broker):
    with broker.channel() as channel:
        yield channel
