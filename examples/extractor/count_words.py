"""An extractor that counts the words of each talk: python count_words.py BROKER_URL"""

import json
import sys
import time
from contextlib import suppress
from urllib.parse import urlsplit

import amqp

ABOUT = {
    "name": "count-words",
    "description": "Counts the words in each abstract",
    "rules": ["type:contribution"],
}
QUEUE = f"pushsync.extractor.{ABOUT['name']}"


def extract(message: amqp.Message) -> None:
    change = json.loads(message.body)
    if change["event"] == "removed":
        print(change["key"], "is gone", flush=True)
    else:
        print(change["key"], len(change["record"]["description"].split()), flush=True)
    message.channel.basic_ack(message.delivery_tag)


url = urlsplit(sys.argv[1])
with amqp.Connection(url.netloc.rpartition("@")[2], url.username, url.password) as connection:
    channel = connection.channel()
    channel.exchange_declare("pushsync.extractors", "fanout", durable=True, auto_delete=False)
    channel.queue_declare(QUEUE, durable=True, auto_delete=False)
    channel.basic_consume(QUEUE, callback=extract)
    while True:
        channel.basic_publish(amqp.Message(json.dumps(ABOUT)), "pushsync.extractors")
        due = time.monotonic() + 15
        while time.monotonic() < due:
            with suppress(TimeoutError):
                connection.drain_events(timeout=1)
