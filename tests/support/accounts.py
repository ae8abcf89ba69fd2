"""The sign-in server of a subscription, which honours each refresh token once, and the proxy that leads to it."""

import base64
import json
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

HOSTS = ("platform.claude.com", "api.anthropic.com", "oauth2.googleapis.com")


def jwt(**claims):
    parts = ({"alg": "none"}, claims, "signature")
    return ".".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts)


def id_token():
    account = {"chatgpt_account_id": "account-1", "chatgpt_plan_type": "plus"}
    return jwt(email="user@example.test", **{"https://api.openai.com/auth": account})


class Accounts:
    """As a proxy, it answers for every HTTPS host itself, so nothing leaves this machine."""

    def __init__(self, folder):
        self.refreshes = self.replays = self.tokens_checked = 0
        self.refresh_token, self.access_token = "made-up-refresh-0", None
        self._lock, key, certificate = threading.Lock(), folder / "key.pem", folder / "certificate.pem"
        names = "subjectAltName=" + ",".join(f"DNS:{host}" for host in HOSTS)
        options = ["-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-addext", names]
        subprocess.run(
            ["openssl", "req", *options, "-keyout", key, "-out", certificate], check=True, capture_output=True
        )
        context, accounts = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self
        context.load_cert_chain(certificate, key)

        class Handler(BaseHTTPRequestHandler):
            def do_CONNECT(self):
                self.send_response(200)
                self.end_headers()
                Handler(context.wrap_socket(self.connection, server_side=True), self.client_address, self.server)

            def do_POST(self):
                sent = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
                status, body = 404, {}
                if (
                    self.path.endswith("/tokeninfo")
                    and self.headers["Authorization"] == f"Bearer {accounts.access_token}"
                ):
                    status, body = 200, {"expires_in": 3600, "scope": "openid"}
                    accounts.tokens_checked += 1
                if self.path.endswith("/token"):
                    status, body = accounts._refresh(
                        json.loads(sent) if sent.startswith("{") else dict(parse_qsl(sent))
                    )
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(json.dumps(body))))
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None
        url = f"http://127.0.0.1:{self._server.server_port}"
        self.env = dict.fromkeys(("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"), url)
        self.env |= dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1,localhost")
        self.env |= {"NODE_EXTRA_CA_CERTS": str(certificate), "CODEX_REFRESH_TOKEN_URL_OVERRIDE": f"{url}/oauth/token"}
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def _refresh(self, sent):
        with self._lock:
            if sent.get("refresh_token") != self.refresh_token:
                self.replays += 1
                return 400, {"error": "invalid_grant"}
            self.refreshes += 1
            self.refresh_token = f"made-up-refresh-{self.refreshes}"
            self.access_token = jwt(exp=int(time.time()) + 28800, made_up_access=self.refreshes)
            tokens = {"access_token": self.access_token, "refresh_token": self.refresh_token, "id_token": id_token()}
        time.sleep(0.5)
        return 200, tokens | {"expires_in": 28800, "token_type": "Bearer", "scope": "user:inference user:profile"}

    def close(self):
        self._server.shutdown()
        self._server.server_close()
