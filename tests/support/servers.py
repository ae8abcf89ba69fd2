"""A web site and a company's proxy, both on loopback. The proxy makes any name lead to the site."""

import select
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Server:
    def __init__(self, handler):
        self.seen = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        self._server.handle_error = lambda *_: None
        self._server.owner = self
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class _Pages(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.owner.seen.append(f"{self.headers['Host']}{self.path}")
        body = b"page of %s with %d bytes\n" % (self.headers["Host"].encode(), len(sent))
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Site(_Server):
    """`seen` has the host and path of each request."""

    def __init__(self):
        super().__init__(_Pages)


class _Tunnels(_Pages):
    def do_CONNECT(self):
        self.server.owner.seen.append(f"CONNECT {self.path}")
        self.server.owner.logins.append(self.headers["Proxy-Authorization"])
        self.send_response(200)
        self.end_headers()
        self.close_connection = True
        with socket.create_connection(("127.0.0.1", self.server.owner.site.port)) as site:
            while data := (source := select.select([site, self.connection], [], [])[0][0]).recv(65536):
                (self.connection if source is site else site).sendall(data)

    def do_GET(self):
        self.server.owner.logins.append(self.headers["Proxy-Authorization"])
        self.path = "/" + self.path.split("/", 3)[3]
        super().do_GET()

    do_POST = do_GET


class CompanyProxy(_Server):
    """It answers plain requests itself, and joins tunnels to its site."""

    def __init__(self):
        self.site, self.logins = Site(), []
        super().__init__(_Tunnels)
        address = f"http://me:p%40ss@127.0.0.1:{self.port}"
        self.env = {"http_proxy": address, "https_proxy": address, "no_proxy": "127.0.0.1"}

    def close(self):
        super().close()
        self.site.close()
