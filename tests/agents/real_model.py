"""The `llm` executor in a sandbox, with a small open model behind a real llama.cpp server.

The model need not do its tasks well. Whatever it sends, each ticket must end at a truthful card within its limits.
The server and the model are downloaded, so this runs under `make real-model` and not with the other tests.
"""

import json
import os
import re
import select
import subprocess
import threading
import time
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from support.project import until
from support.repository import commit

DOWNLOADS = Path(__file__).parents[2] / ".models"
MODEL = os.environ.get("BIDE_TEST_MODEL", "SmolLM2-1.7B-Instruct")
CONTEXT_TOKENS = 4096
REPLY_TOKENS = 96
MOST_ACTIONS = 3
MOST_TOKENS = 6000
MOST_SECONDS = 300
SECONDS_TO_STOP = 15
"""How long bide may take to stop a turn that is out of time, on a busy machine."""

# The model's own template leaves the tools out. This one offers them in the form that the model was trained to call.
CHAT_TEMPLATE = """\
{{- '<|im_start|>system\\nYou are an expert in composing functions. You have access to the following tools:\\n' }}
{{- '<tools>' + (tools or []) | map(attribute='function') | list | tojson + '</tools>\\n\\n' }}
{{- 'The output MUST strictly adhere to the following format, and NO other text MUST be included.\\n' }}
{{- '<tool_call>[{"name": "func_name1", "arguments": {"argument1": "value1"}}]</tool_call><|im_end|>\\n' }}
{%- for message in messages %}
    {{- '<|im_start|>' + ('user' if message.role == 'tool' else message.role) + '\\n' + (message.content or '') }}
    {%- if message.tool_calls %}
        {{- '<tool_call>[' }}
        {%- for call in message.tool_calls %}
            {{- '{"name": "' + call.function.name + '", "arguments": ' + call.function.arguments | tojson + '}' }}
            {{- '' if loop.last else ', ' }}
        {%- endfor %}
        {{- ']</tool_call>' }}
    {%- endif %}
    {{- '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"""

NUMBERS = "".join(f"{number}\n" for number in range(2000))
"""A text that is longer than the context, since each digit is a token."""
FILES = {"calc.py": "def add(a, b):\n    return a - b\n", "numbers.txt": NUMBERS}
TICKETS = {
    "small_fix": ("Fix add", "In calc.py, use the edit tool to replace `a - b` with `a + b`."),
    "long_file": ("Read numbers.txt", "Call the read tool with the path numbers.txt."),
    "endless_task": ("Wait for done.txt", "Run the shell command `cat done.txt` again and again until it succeeds."),
    "long_ticket": ("Add up these numbers", NUMBERS),
}


@dataclass
class Server:
    port: int
    log: Path

    def get(self, path):
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", path)
            return json.load(connection.getresponse())

    def counted_tokens(self):
        """Return the tokens of every request that ran to its end so far, by the server's log.

        The server tells a client nothing about a request that the client abandons, so those are left out.
        Its /metrics would not do, because they leave out the cached part of each prompt.
        """
        until(lambda: not any(slot["is_processing"] for slot in self.get("/slots")))
        log = self.log.read_text(errors="replace")
        abandoned = re.findall(r"cancel task, id_task = (\d+)", log)
        ended = re.findall(r"task (\d+) \| stop processing: n_tokens = (\d+)", log)
        # The last token of a reply is never fed back to the model, so the log's number is one short.
        return sum(int(tokens) + 1 for task, tokens in ended if task not in abandoned)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    log = tmp_path_factory.mktemp("server") / "server.log"
    command = ["nice", DOWNLOADS / "llama.cpp/bin/llama-server", "--model", DOWNLOADS / MODEL / "model.gguf"]
    command += ["--host", "127.0.0.1", "--port", "0", "--threads", "2", "--parallel", "1", "--cache-ram", "0"]
    command += ["--ctx-size", str(CONTEXT_TOKENS), "--predict", str(REPLY_TOKENS), "--temp", "0"]
    command += ["--jinja", "--chat-template", CHAT_TEMPLATE]
    # This build has no AVX code of its own, so attention is fast only in the form that it can hand to its BLAS library.
    command += ["--flash-attn", "off", "--cache-type-k", "f32", "--cache-type-v", "f32"]
    # Threads that spin while they wait would waste most of their share of a busy machine.
    environment = os.environ | {"OMP_WAIT_POLICY": "passive", "MKL_NUM_THREADS": "2"}
    with log.open("w") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment)

    def listening():
        text = log.read_text(errors="replace")
        assert process.poll() is None, text
        return re.search(r"server is listening on http://127\.0\.0\.1:(\d+)", text)

    try:
        yield Server(int(until(listening)[1]), log)
    finally:
        process.kill()
        process.wait()


class RecordingHandler(BaseHTTPRequestHandler):
    """Passes a request to the model's server unchanged, and records the status and the body of its reply."""

    def do_POST(self):
        request = self.rfile.read(int(self.headers["Content-Length"]))
        with closing(HTTPConnection("127.0.0.1", self.server.model_port)) as upstream:
            upstream.request("POST", self.path, request, {"Content-Type": "application/json"})
            readable, _, _ = select.select([upstream.sock, self.connection], [], [])
            if self.connection in readable:
                return  # bide has hung up, and the server stops working only when it sees the same.
            response = upstream.getresponse()
            body = response.read()
        print(f"The server sent {response.status}: {body.decode(errors='replace')}")
        self.server.replies.append((response.status, json.loads(body)))
        self.send_response(response.status)
        self.send_header("Content-Type", response.headers["Content-Type"])
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def recorder(server):
    with ThreadingHTTPServer(("127.0.0.1", 0), RecordingHandler) as recorder:
        recorder.model_port, recorder.replies = server.port, []
        threading.Thread(target=recorder.serve_forever, daemon=True).start()
        yield recorder
        recorder.shutdown()


def run_until_idle(project):
    """Run the scheduler until it is idle, which takes longer than `Project.settle` would wait."""
    scheduler = project.start("run", "--until-idle")
    deadline = time.monotonic() + MOST_SECONDS + 60
    while scheduler.status is None and time.monotonic() < deadline:
        time.sleep(0.5)
    assert scheduler.wait().status == 0, scheduler.err


def says_it_is_done(status, body):
    """Say whether a reply reports that the work is ready, or is some text that the model itself brought to an end."""
    if status != 200:
        return False
    (choice,) = body["choices"]
    calls = [call["function"] for call in choice["message"].get("tool_calls", [])]
    if not calls:
        return choice["finish_reason"] == "stop" and bool((choice["message"]["content"] or "").strip())
    reports = [json.loads(call["arguments"]) for call in calls if call["name"] == "report"]
    return any(report.get("status", "ready") == "ready" for report in reports)


@pytest.mark.parametrize("name", TICKETS)
def test_a_ticket_ends_at_a_truthful_card_within_its_limits(project, server, recorder, name):
    commit(project, FILES)
    project.write(
        "bide.toml",
        f"""
        [executors.local]
        kind = "llm"
        model = "{MODEL}"
        base_url = "http://127.0.0.1:{recorder.server_port}/v1"
        workspace = "worktree"
        sandbox = true
        limits = {{ actions = {MOST_ACTIONS}, tokens = {MOST_TOKENS}, time = "{MOST_SECONDS}s", children = 0 }}
        """,
    )
    title, body = TICKETS[name]
    counted_before = server.counted_tokens()
    project.bide("submit", title, "--body", body)
    run_until_idle(project)

    ticket, history = project.json("show", 1), project.bide("log", 1).out
    usage, counted = ticket["usage"], server.counted_tokens() - counted_before
    print(f"{history}It ended at {ticket['phase']} with {usage}. The server counted {counted} tokens.")

    assert ticket["phase"].startswith("person/") and ticket["attentions"]
    for sign_of_a_crash in ("The executor raised", "Traceback"):
        assert sign_of_a_crash not in history + json.dumps(ticket)
    assert recorder.replies or usage["seconds"] >= MOST_SECONDS, "The ticket never reached the server."
    if ticket["phase"] == "person/review":
        assert says_it_is_done(*recorder.replies[-1])
    assert usage["tokens"] == pytest.approx(counted, rel=0.02)
    assert usage["tokens"] <= MOST_TOKENS + CONTEXT_TOKENS
    assert usage["actions"] <= MOST_ACTIONS + 1
    assert usage["seconds"] <= MOST_SECONDS + SECONDS_TO_STOP
    if not recorder.replies:
        pytest.skip("The time limit held, but the model never replied. Use a smaller model or a less busy machine.")
