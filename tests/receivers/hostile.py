"""A server on loopback that does with each connection whatever a test tells it to."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


@contextmanager
def serving(behave):
    """Gives its address. `behave` gets each socket, which stays open until the block ends."""
    over = threading.Event()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                behave(self.request)
                over.wait()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            over.set()
            server.shutdown()


def read_request(sock):
    """The head and body of the next request, or nothing once the client has gone."""
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        if not (byte := sock.recv(1)):
            return b""
        head += byte
    left = int(head.lower().partition(b"content-length:")[2].partition(b"\r")[0] or 0)
    while left and (piece := sock.recv(left)):
        head, left = head + piece, left - len(piece)
    return head


def relay(sock, address, loses=lambda request: False, alter=lambda request: request):
    """Pass bytes both ways, but hang up in place of the reply to a request that `loses` picks."""
    host, port = address.split(":")
    losing = False
    with socket.create_connection((host, int(port))) as onward:
        while True:
            source = select.select([sock, onward], [], [])[0][0]
            data = source.recv(65536)
            if not data or (losing and source is onward):
                sock.shutdown(socket.SHUT_RDWR)
                return
            losing = losing or (source is sock and loses(data))
            if source is sock:
                onward.sendall(alter(data))
            else:
                sock.sendall(data)
