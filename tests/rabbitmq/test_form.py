from uuid import uuid4

import pytest

from tests.admin.client import add_through_the_form
from tests.receivers.rabbitmq import take

pytestmark = pytest.mark.outside


def test_the_form_sets_up_an_agent_that_fills_its_queue(host, broker, channel):
    queue = channel.queue_declare(uuid4().hex, durable=True, auto_delete=False).queue
    add_through_the_form(host, "amqp", broker.settings | {"queue": queue})
    assert [message["key"] for message in take(channel, queue)] == ["talk"]
