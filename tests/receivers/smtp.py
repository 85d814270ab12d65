"""A real SMTP server on loopback, which keeps the mail that it gets."""

from contextlib import contextmanager
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

from tests.receivers.debian import free_ports


class Inbox(list):
    """The messages, each with the envelope's `recipients`."""

    port = None

    async def handle_DATA(self, server, session, envelope):
        message = message_from_bytes(envelope.content, policy=policy.default)
        message.recipients = envelope.rcpt_tos
        self.append(message)
        return "250 OK"


@contextmanager
def mail_server(port=None):
    inbox = Inbox()
    inbox.port = port or free_ports(1)[0]
    server = Controller(inbox, "127.0.0.1", inbox.port, server_hostname="localhost")
    server.start()
    try:
        yield inbox
    finally:
        server.stop()
