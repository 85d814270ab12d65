"""Refuses a "path" setting under which an agent could never write."""

import os
from pathlib import Path

from pushsync_plugin.errors import SettingError


def check_place(path: str, *, is_folder: bool) -> None:
    """It need not exist yet, and only the user who runs the jobs needs rights to it."""
    if not is_folder and os.path.isdir(path):
        raise SettingError("path", f'Setting "path": {path} is a folder. Name a file in it.')
    folder = Path(path) if is_folder else Path(path).parent
    for each in (folder, *folder.parents):
        if os.path.isfile(each):
            raise SettingError("path", f'Setting "path": {each} is a file, not a folder.')
