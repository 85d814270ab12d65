"""The programme of a made-up conference, which a new site gets unless it is given files."""

import json
from importlib.resources import files
from io import BytesIO

from pushsync_plugin.demo.editor import Editor

NOTES = b"""Keeping a search index honest: speaker's notes

A change is only a hint. Load the present state, compare it with the ledger, send the difference.
Withdraw what has become private before anything else.
"""


def add_builtin_programme(editor: Editor) -> None:
    editor.put_all(json.loads(files(__package__).joinpath("builtin.json").read_bytes()))
    editor.attach("honest-index-notes", "notes.txt", "text/plain", BytesIO(NOTES))
