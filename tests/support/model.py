"""A scripted model on loopback, speaking the OpenAI chat, OpenAI responses and Anthropic APIs.

A script is a list of steps: text to say, a `Call` of a tool by its common name, or an `Error`.
"""

import json
import shlex
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

AGAIN = "Make exactly that call again"


@dataclass
class Call:
    tool: str
    args: dict


@dataclass
class Error:
    status: int
    body: dict = field(default_factory=lambda: {"error": {"message": "scripted", "type": "api_error"}})
    headers: dict = field(default_factory=dict)


def call(tool, /, **args):
    return Call(tool, args)


def shell(command):
    return call("shell", command=command)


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
            patch = f"*** Begin Patch\n*** Update File: {a['path']}\n@@\n-{a['old']}\n+{a['new']}\n*** End Patch"
            return {"cmd": f"apply_patch <<'EOF'\n{patch}\nEOF"}


def _native(step, names, number):
    """The step as the agent that offers these tools spells it."""
    a = step.args
    if step.tool not in ("shell", "read", "search", "edit"):
        return next(name for name in names if name == step.tool or name.endswith(("_" + step.tool, "." + step.tool))), a
    if "exec_command" in names:
        return "exec_command", _codex(step)
    if "shell" in names:
        return step.tool, a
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
        elif name := tool.get("function", tool).get("name"):
            yield name


def _chat(text, tool, id):
    message = {"role": "assistant", "content": text}
    if tool:
        function = {"name": tool[0], "arguments": json.dumps(tool[1])}
        message["tool_calls"] = [{"index": 0, "id": id, "type": "function", "function": function}]
    choice = {"index": 0, "delta": message, "message": message, "finish_reason": "tool_calls" if tool else "stop"}
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    return [{"id": id, "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}]


def _anthropic(text, tool, id):
    block = {"type": "tool_use", "id": id, "name": tool[0], "input": {}} if tool else {"type": "text", "text": ""}
    delta = (
        {"type": "input_json_delta", "partial_json": json.dumps(tool[1])}
        if tool
        else {"type": "text_delta", "text": text}
    )
    usage = {"input_tokens": 100, "output_tokens": 10}
    message = {"id": f"msg_{id}", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if tool else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def _responses(text, tool, id):
    item = {"type": "message", "id": id, "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    if tool:
        namespace, _, name = tool[0].rpartition(".")
        item = {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(tool[1])}
        item |= {"namespace": namespace} if namespace else {}
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    return [
        {"type": "response.created", "response": {"id": id}},
        {"type": "response.output_item.added", "item": item if tool else item | {"content": []}},
        *([] if tool else [{"type": "response.output_text.delta", "delta": text}]),
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": id, "usage": usage}},
    ]


def _races_a_cancel(request):
    """Claude may hear that its permission was withdrawn before it hears the cancel. It drops the reply to this."""
    said = [message for message in request.get("messages", ()) if message["role"] != "system"]
    return bool(said) and "Tool use aborted" in json.dumps(said[-1]["content"][-1:])


class Model:
    def __init__(self):
        self.script, self.requests = [], []
        self._last, self._numbers, self._asked_again = None, count(1), 0
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status, headers, body = model._respond(self.path, request)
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
        return json.dumps(sent.get("messages") or sent["input"], ensure_ascii=False)

    def _next_step(self, request):
        self.requests.append(request)
        # As a real model would, it makes a call again when it is told that the call is now approved.
        before, self._asked_again = self._asked_again, self.heard().count(AGAIN)
        if self._asked_again <= before:
            self._last = self.script.pop(0) if self.script else "The script has ended."
        return self._last() if callable(self._last) else self._last

    def _respond(self, path, request):
        names, number = list(_tool_names(request.get("tools") or ())), next(self._numbers)
        # Agents also send requests with no tools, for titles and the like.
        is_aside = not names or "count_tokens" in path or _races_a_cancel(request)
        step = "A title" if is_aside else self._next_step(request)
        if isinstance(step, Error):
            return step.status, {"Content-Type": "application/json", **step.headers}, json.dumps(step.body).encode()
        api = _chat if "chat" in path else _responses if "responses" in path else _anthropic
        tool = _native(step, names, number) if isinstance(step, Call) else None
        events = api(None if tool else step, tool, f"call_{number}")
        if not request.get("stream"):
            return 200, {"Content-Type": "application/json"}, json.dumps(events[0]).encode()
        named = "".join(f"event: {event.get('type', 'message')}\ndata: {json.dumps(event)}\n\n" for event in events)
        stream = named + ("data: [DONE]\n\n" if api is _chat else "")
        return 200, {"Content-Type": "text/event-stream"}, stream.encode()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
