"""GitHub's API for the real `gh`. `emulate` serves REST, and GraphQL runs on GitHub's schema with made-up values."""

import json
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import graphql
import httpx2

from support.services import MODULES

_VALUES = {"Int": 1, "Boolean": False, "DateTime": "2030-01-01T00:00:00Z", "URI": "https://github.com/owner/app/pull/1"}
_VALUES |= {"GitTimestamp": _VALUES["DateTime"], "Date": "2030-01-01", "BigInt": "1", "Float": 1}
_FIELDS = {"login": "owner", "name": "app", "nameWithOwner": "owner/app", "headRefName": "topic", "baseRefName": "main"}
_FIELDS |= {"hasIssuesEnabled": True, "viewerPermission": "ADMIN", "state": "OPEN", "parent": None}


@cache
def _schema():
    text = (MODULES / "@octokit/graphql-schema/schema.graphql").read_text()
    return graphql.build_schema(text, assume_valid=True, assume_valid_sdl=True)


def _made_up(kind, info):
    kind = graphql.get_nullable_type(kind)
    if graphql.is_list_type(kind):
        return [_made_up(kind.of_type, info)]
    if graphql.is_enum_type(kind):
        return next(name for name in ("OPEN", "SUCCESS", "COMPLETED", *kind.values) if name in kind.values)
    if kind.name == "ID":
        return f"ID_of_{info.parent_type.name}"
    return _VALUES.get(kind.name, f"Its {info.field_name}") if graphql.is_scalar_type(kind) else {}


def _resolve(_, info, **arguments):
    if info.field_name in _FIELDS and info.field_name != "state":
        return _FIELDS[info.field_name]
    return _made_up(info.return_type, info)


def _type_of(_, info, abstract):
    names = [kind.name for kind in info.schema.get_possible_types(abstract)]
    preferred = ("Issue" if info.field_name == "issueOrPullRequest" else "PullRequest", "User", "CheckRun", "Commit")
    return next(name for name in (*preferred, *names) if name in names)


class GitHubApi:
    """As on GitHub, a job's log is on another host, and the link to a next page has the repository's number."""

    def __init__(self, emulate):
        self.requests, api = [], self
        self.answers = {}
        """For a path that `emulate` lacks, a function that returns the status, the headers and the body."""

        class Handler(BaseHTTPRequestHandler):
            def serve(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                api.requests.append((self.command, self.path, self.headers.get("Authorization"), body.decode()))
                status, headers, content = api.answer(emulate, self, body)
                self.send_response(status)
                for name, value in {
                    "Content-Type": "application/json",
                    "Content-Length": len(content),
                    **headers,
                }.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST = do_PATCH = do_DELETE = serve

            def log_message(self, *_):
                pass

        self._servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
        self.url, self._storage = (f"http://127.0.0.1:{server.server_port}" for server in self._servers)
        for server in self._servers:
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()

    def answer(self, emulate, request, body):
        if request.path == "/graphql":
            sent = json.loads(body)
            options = {"variable_values": sent.get("variables"), "field_resolver": _resolve, "type_resolver": _type_of}
            result = graphql.execute_sync(_schema(), graphql.parse(sent["query"]), **options)
            return 200, {}, json.dumps(result.formatted).encode()
        if answer := self.answers.get(request.path.partition("?")[0]):
            return answer(request)
        if request.path.endswith("/logs"):
            return 302, {"Location": f"{self._storage}/stored"}, b""
        if request.path == "/":
            return 200, {"X-OAuth-Scopes": "repo, read:org"}, b"{}"
        if request.path == "/stored":
            return 200, {"Content-Type": "text/plain"}, b"The end of the log"
        if "/labels" in request.path:
            link = '<https://api.github.com/repositories/7/labels?page=2>; rel="next"'
            return 200, {} if "page=2" in request.path else {"Link": link}, b'[{"name": "a label"}]'
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type") if name in request.headers}
        response = httpx2.request(
            request.command, emulate.url + request.path, headers=headers, content=body, trust_env=False
        )
        return response.status_code, {}, response.content

    def writes(self):
        return [it for it in self.requests if it[0] != "GET" and (it[1] != "/graphql" or "mutation" in it[3][:30])]

    def close(self):
        for server in self._servers:
            server.shutdown()
            server.server_close()
