"""Keeps one JSON file for each record in a folder."""

import os
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path

from pushsync_plugin.agents import DataSyncAgent
from pushsync_plugin.changes import Change, Delivered, Outcomes, Unavailable
from pushsync_plugin.fields import DataPath
from pushsync_plugin.settings import IAgentSettings


class IFolderSettings(IAgentSettings):
    folder = DataPath(title="Folder", description="Where the files go. It must exist.")


class FolderAgent(DataSyncAgent):
    title = "One JSON file for each record"
    schema = IFolderSettings
    address_fields = ("folder",)

    def push(self, changes: Sequence[Change]) -> Outcomes:
        try:
            # Opened first, or a withdrawal would seem to succeed on a disk that is not mounted.
            folder = os.open(self.settings.folder, os.O_DIRECTORY)
            try:
                for change in changes:
                    self.apply(change)
                os.fsync(folder)
            finally:
                os.close(folder)
        except OSError as error:
            return Unavailable(f"Cannot write to {self.settings.folder}: {error.strerror}.")
        return Delivered()

    def apply(self, change: Change) -> None:
        # A key may be any text, so it is no safe name for a file.
        file = Path(self.settings.folder, f"{sha256(change.key.encode()).hexdigest()}.json")
        draft = file.with_suffix(".part")
        if change.is_withdrawal:
            draft.unlink(missing_ok=True)
            file.unlink(missing_ok=True)
        else:
            with draft.open("wb") as stream:
                stream.write(change.payload)
                stream.flush()
                os.fsync(stream)
            draft.replace(file)
