"""Processors for the tests. They run in a child process, which imports this module."""

import ctypes
import os
import subprocess
import time
from pathlib import Path

from pushsync_plugin.processing import Processor, register_processor


class Transcriber(Processor):
    """A file's text is its content, unless that is an order to misbehave."""

    reads, writes = ("file",), ("text",)

    @classmethod
    def takes(cls, record):
        return record.file is not None

    def process(self, record):
        with record.file.open() as file:
            content, links = file.read().decode(), os.fstat(file.fileno()).st_nlink
        order, _, argument = content.partition(" ")
        match order:
            case "hang":
                Path(argument).write_text(str(subprocess.Popen(["sleep", "600"]).pid))
                time.sleep(600)
            case "stall" if not os.path.exists(argument):
                Path(argument).write_text(str(os.getppid()))
                time.sleep(600)
            case "crash":
                ctypes.string_at(0)
            case "exit":
                os._exit(3)
            case "devour":
                bytearray(2_000_000_000)
            case "need":
                return {"text": Path(argument).read_text()}
            case "links":
                return {"text": str(links)}
            case "stray":
                return {"location": "here"}
            case "number":
                return {"text": 7}
            case "nothing":
                return None
            case "flood":
                return {"text": "x" * 5_000_000}
        return {"text": content}


class Guesser(Processor):
    """The language is the first two letters of the text or else the title."""

    reads, writes = ("title", "text"), ("language",)

    def process(self, record):
        return {"language": (record.text or record.title)[:2].lower()}


class Echo(Processor):
    """Feeds on Guesser's field, and fills one that Guesser reads."""

    reads, writes = ("language",), ("text",)

    def process(self, record):
        return {"text": f"echo {record.language}"}


class Copier(Processor):
    reads, writes = ("title", "location"), ("extra.title", "keywords")

    def process(self, record):
        unwelcome = Path(record.location)
        if unwelcome.is_file() and unwelcome.read_text() == record.key:
            raise ValueError("It is not welcome.")
        return {"extra.title": record.title, "keywords": [record.description or "unseen"]}


class Unready(Guesser):
    def __init__(self):
        raise OSError("The model is missing.")


class Misspelt(Guesser):
    reads = ("titel",)


def register():
    for each in (Transcriber, Guesser, Echo, Copier, Unready, Misspelt):
        register_processor(each.__name__.lower(), each)
