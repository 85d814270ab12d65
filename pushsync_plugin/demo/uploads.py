"""Files on their way in and out of the site."""

import mimetypes
from typing import IO

from flask import Response, abort, send_file

from pushsync_plugin.demo.editor import Editor
from pushsync_plugin.demo.model import Node

UNKNOWN_TYPE = "application/octet-stream"
# What clients declare when they were told no type.
_VAGUE_TYPES = ("", UNKNOWN_TYPE, "application/x-www-form-urlencoded")


def attach(editor: Editor, key: str, name: str, declared_type: str, content: IO[bytes]) -> None:
    vague = declared_type in _VAGUE_TYPES
    mime_type = (mimetypes.guess_type(name)[0] or UNKNOWN_TYPE) if vague else declared_type
    name = "".join(filter(str.isprintable, name))
    editor.attach(key, name, mime_type, content)


def download(node: Node) -> Response:
    if node.file is None:
        abort(404, "It has no file.")
    return send_file(
        node.file.blob.committed(),
        mimetype=node.file.mime_type,
        as_attachment=True,
        download_name=node.file.name,
    )
