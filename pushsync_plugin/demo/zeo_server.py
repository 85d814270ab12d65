"""The database server of one site folder, which lives exactly as long as it has clients.

`database.py` runs this file in the folder. Each client holds a shared lock on the folder, which
the system releases however the client ends. So an exclusive lock means that all are gone.
"""

import fcntl
import os
import signal
import sys
import threading
from pathlib import Path

# A client that freezes in mid-commit holds up every editor for this many seconds at most.
TRANSACTION_TIMEOUT = 15
DATA_FILE = "Data.fs"
BLOB_FOLDER = "blobs"


def serve(address: Path) -> None:
    from ZEO.StorageServer import StorageServer
    from ZODB.FileStorage import FileStorage

    storage = FileStorage(DATA_FILE, blob_dir=BLOB_FOLDER, pack_keep_old=False)
    address.unlink(missing_ok=True)
    server = StorageServer(str(address), {"1": storage}, transaction_timeout=TRANSACTION_TIMEOUT)
    loop = server.acceptor.event_loop

    def stop_when_alone() -> None:
        fcntl.flock(os.open(".", os.O_RDONLY), fcntl.LOCK_EX)
        loop.call_soon_threadsafe(loop.stop)

    threading.Thread(target=stop_when_alone, daemon=True).start()
    loop.add_signal_handler(signal.SIGTERM, loop.stop)
    loop.run_forever()
    address.unlink(missing_ok=True)
    storage.close()
    os._exit(0)  # New clients wait for the locks, which an orderly exit would hold for longer.


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
