"""A SOCKS 5 proxy on loopback. It records each destination, and connects only to one local port."""

import select
import socket
import struct
import threading
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer


class Socks(ThreadingTCPServer):
    """The proxy server. Without a `port`, it closes every connection."""

    daemon_threads = True

    def __init__(self, port=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port, self.destinations = port, []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        super().__exit__(*exception)

    def variables(self, scheme):
        """Return the proxy variables, in upper and lower case to override the machine's."""
        url = f"{scheme}://127.0.0.1:{self.server_address[1]}"
        names = {"all_proxy": url, "http_proxy": "", "https_proxy": "", "no_proxy": ""}
        return names | {name.upper(): value for name, value in names.items()}


class _Handler(StreamRequestHandler):
    rbufsize = 0
    timeout = 30

    def handle(self):
        read = self.rfile.read
        read(read(2)[1])
        self.wfile.write(b"\5\0")
        is_name = read(4)[3] == 3
        host = read(read(1)[0]).decode() if is_name else socket.inet_ntoa(read(4))
        self.server.destinations.append((host, *struct.unpack(">H", read(2))))
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        if self.server.port:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.port)) as to:
                other = {self.connection: to, to: self.connection}
                while ready := select.select(list(other), [], [], self.timeout)[0]:
                    if not (data := ready[0].recv(1 << 16)):
                        return
                    other[ready[0]].sendall(data)
