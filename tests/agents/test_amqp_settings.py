"""What needs no broker. tests/rabbitmq has the rest."""

import time

import pytest

from pushsync_plugin.errors import ReceiverError, SettingError
from tests.receivers import hostile


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"queue": ""}, "either"),
        ({"exchange": "talks"}, "either"),
        ({"queue": "é" * 128}, "over 255 bytes"),
        ({"url": "amqp://site:secret@127.0.0.1"}, "not in the address"),
        ({"client_key": __file__}, "needs its"),
        ({"ca_file": __file__}, "no PEM certificate"),
    ],
)
def test_bad_settings_name_their_cause(host, settings, cause):
    with pytest.raises(SettingError, match=cause):
        host.manager.add_agent(
            "q", "amqp", settings={"url": "amqp://127.0.0.1", "queue": "talks"} | settings
        )


@pytest.mark.parametrize("scheme", ["amqp", "amqps"])
def test_a_server_that_drips_is_given_up(host, scheme):
    def drip(sock):
        sock.sendall(b"\x16\x03\x03\x30\x00")
        while True:
            sock.sendall(b"\x01")
            time.sleep(0.05)

    with hostile.serving(drip) as address:
        settings = {"url": f"{scheme}://{address}", "queue": "talks", "timeout": 0.2}
        with pytest.raises(ReceiverError, match="No answer within"):
            host.manager.test_agent(agent_type="amqp", settings=settings)
