"""A scripted model on loopback, which speaks the APIs in `model_apis.py` and keeps the bill.

A script is a list of steps: text to say, a `Call` of a tool by its common name, a `Reply` with more in it, or an
`Error`. A step may also be a function that returns one of those.
"""

import json
import re
import shlex
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from support.model_apis import Anthropic, Bill, Output, api_at

AGAIN = "Make exactly that call again"
PRICES = {
    "claude-sonnet-4-5": {"fresh": 3, "read": 0.3, "written": 3.75, "output": 15},
    "gpt-5": {"fresh": 1.25, "read": 0.125, "written": 0, "output": 10},
    "gemini-3.1-pro-preview": {"fresh": 2, "read": 0.2, "written": 0, "output": 12},
}
"""The providers' list prices, in dollars for a million tokens."""


@dataclass
class Call:
    tool: str
    args: dict


@dataclass
class Reply:
    text: str = ""
    thought: str = ""
    call: Call | None = None
    is_cut_off: bool = False
    """Whether it ran into the limit on output, which leaves a call with half of its arguments."""


@dataclass
class Error:
    status: int
    body: dict | str = "Something went wrong."
    """A whole body, or a message to put in the API's usual one."""
    headers: dict = field(default_factory=dict)


def call(tool, /, **args):
    return Call(tool, args)


def shell(command):
    return call("shell", command=command)


def prose(sentences):
    """Text that does not repeat itself, which an agent would take for a loop."""
    return " ".join(f"Point {number} is {number * 7919 % 10007}." for number in range(sentences))


def _patch(edit):
    return f"*** Begin Patch\n*** Update File: {edit['path']}\n@@\n-{edit['old']}\n+{edit['new']}\n*** End Patch"


def _codex(step):
    a = step.args
    match step.tool:
        case "shell":
            return {"cmd": a["command"], "sandbox_permissions": "require_escalated", "justification": "Scripted."}
        case "read":
            return {"cmd": f"cat {shlex.quote(a['path'])}"}
        case "search":
            return {"cmd": f"grep -rn {shlex.quote(a['pattern'])} ."}
        case "edit":
            return {"cmd": f"apply_patch <<'EOF'\n{_patch(a)}\nEOF"}


def _gemini(step, number):
    a = step.args
    match step.tool:
        case "shell":
            return "run_shell_command", {"command": a["command"], "description": f"Wording {number}"}
        case "read":
            return "read_file", {"file_path": a["path"]}
        case "search":
            return "grep_search", {"pattern": a["pattern"]}
        case "edit":
            change = {"old_string": a["old"], "new_string": a["new"], "instruction": f"Wording {number}"}
            return "replace", {"file_path": a["path"], **change}


def _native(step, names, number):
    """The step as the agent that offers these tools spells it."""
    a = step.args
    if step.tool not in ("shell", "read", "search", "edit"):
        spellings = (name for name in names if name == step.tool or name.endswith(("_" + step.tool, "." + step.tool)))
        return next(spellings, step.tool), a
    if "exec_command" in names:
        return "exec_command", _codex(step)
    if "shell" in names:
        return step.tool, a
    if step.tool == "edit" and "apply_patch" in names:
        return "apply_patch", {"patchText": _patch(a)}
    if "run_shell_command" in names:
        return _gemini(step, number)
    claude = "Bash" in names
    path, old, new = ("file_path", "old_string", "new_string") if claude else ("filePath", "oldString", "newString")
    name, args = {
        "shell": ("Bash", {"command": a.get("command"), "description": f"Wording {number}"}),
        "read": ("Read", {path: a.get("path")}),
        "search": ("Grep", {"pattern": a.get("pattern")}),
        "edit": ("Edit", {path: a.get("path"), old: a.get("old"), new: a.get("new")}),
    }[step.tool]
    if name == "Grep" and claude and name not in names:
        return "Bash", {"command": f"grep -rn {shlex.quote(a['pattern'])} ."}
    return name if claude else name.lower(), args


def _tool_names(tools):
    for tool in tools:
        if tool.get("type") == "namespace":
            yield from (f"{tool['name']}.{inner['name']}" for inner in tool["tools"])
        elif "functionDeclarations" in tool:
            yield from (inner["name"] for inner in tool["functionDeclarations"])
        elif name := tool.get("function", tool).get("name"):
            yield name


def _races_a_cancel(request):
    """Claude may hear that its permission was withdrawn before it hears the cancel. It drops the reply to this."""
    said = [message for message in request.get("messages", ()) if message["role"] != "system"]
    return bool(said) and "Tool use aborted" in json.dumps(said[-1]["content"][-1:])


def _as_json(status, body, headers=None):
    return status, {"Content-Type": "application/json", **(headers or {})}, json.dumps(body).encode()


class Model:
    def __init__(self):
        self.script, self.requests, self.bills = [], [], []
        self.context = 1_000_000
        """The most tokens that a request may have."""
        self.side_bills = []
        """Those of the requests that agents make for themselves, such as for a title."""
        self.headers = []
        self.accepts = lambda headers: True
        """Says whether a request has a login that is good."""
        self._cached = 0
        self._last, self._numbers, self._asked_again = None, count(1), 0
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                model.headers.append(self.headers)
                refusal = _as_json(401, api_at(self.path).error(401, "The token has expired."))
                status, headers, body = model._respond(self.path, request) if model.accepts(self.headers) else refusal
                self.send_response(status)
                for name, value in {**headers, "Content-Length": len(body)}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # An agent that is cancelled hangs up.
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def heard(self, request=-1):
        """The conversation that the model was last sent."""
        sent = self.requests[request]
        return json.dumps(sent.get("messages") or sent.get("contents") or sent["input"], ensure_ascii=False)

    def repeat_as(self, step):
        """When it is told to make its last call again, it makes this one."""
        self._last = step

    def tools(self):
        return list(_tool_names(self.requests[-1]["tools"]))

    def tokens(self):
        return sum(bill.total for bill in self.bills + self.side_bills)

    def cost(self, bills=None):
        millionths = 0
        for bill in bills or self.bills + self.side_bills:
            prices = next(PRICES[name] for name in PRICES if bill.model.startswith(name))
            millionths += sum(getattr(bill, part) * price for part, price in prices.items())
        return millionths / 1_000_000

    def _next_step(self, request):
        self.requests.append(request)
        # As a real model would, it makes a call again when it is told that the call is now approved.
        before, self._asked_again = self._asked_again, self.heard().count(AGAIN)
        if self._asked_again <= before:
            self._last = self.script.pop(0) if self.script else "The script has ended."
        return self._last() if callable(self._last) else self._last

    def _respond(self, path, request):
        api, names, number = api_at(path), list(_tool_names(request.get("tools") or ())), next(self._numbers)
        tokens = len(json.dumps(request)) // 4
        if "count" in path:
            return _as_json(200, {"input_tokens": tokens, "totalTokens": tokens})
        if tokens > self.context:
            return _as_json(400, api.too_long(tokens, self.context))
        # Agents also send requests with no tools, for titles and the like.
        is_aside = not names or _races_a_cancel(request)
        title = '{"title": "A title"}' if "json_schema" in json.dumps(request.get("output_config")) else "A title"
        step = title if is_aside else self._next_step(request)
        if isinstance(step, Error):
            body = step.body if isinstance(step.body, dict) else api.error(step.status, step.body)
            return _as_json(step.status, body, step.headers)
        reply = step if isinstance(step, Reply) else Reply(call=step) if isinstance(step, Call) else Reply(step)
        tool, args = _native(reply.call, names, number) if reply.call else (None, None)
        arguments = json.dumps(args)
        written = len(reply.text + reply.thought + arguments) // 4 + 20
        bill = self._bill(api, request.get("model") or re.search("models/(.*):", path)[1], request, written, is_aside)
        if reply.is_cut_off:
            arguments = arguments[: len(arguments) // 2]
        output = Output(str(number), bill, reply.text, reply.thought, tool, arguments, reply.is_cut_off)
        if request.get("stream") or "stream" in path:
            return 200, {"Content-Type": "text/event-stream"}, api.stream(output).encode()
        return _as_json(200, api.whole(output))

    def _bill(self, api, model, request, output, is_aside):
        """A conversation only grows, so all of the request before this one is taken to be in the cache."""
        text = json.dumps(request)
        tokens, is_marked = len(text) // 4, isinstance(api, Anthropic)
        if is_aside or (is_marked and "cache_control" not in text):
            bill = Bill(model, tokens, 0, 0, output)
        else:
            read, self._cached = min(self._cached, tokens - 3), tokens - 3
            written = tokens - read - 3 if is_marked else 0
            bill = Bill(model, tokens - read - written, read, written, output)
        (self.side_bills if is_aside else self.bills).append(bill)
        return bill

    def close(self):
        self._server.shutdown()
        self._server.server_close()
