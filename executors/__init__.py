"""Executors do a ticket's work, one turn at a time. They can report and make requests, but they decide nothing.

`protocol.py` is the contract: an `Executor` is handed a `Turn` and returns a report. There are five built-in kinds:

- `shell.py` runs one command, and reports by its exit status.
- `stdio.py` runs a program that exchanges lines of JSON with bide.
- `python/` runs an async Python function, called a flow.
- `acp/` runs a coding agent over the Agent Client Protocol.
- `llm/` calls a model in a loop, and runs the tools that it asks for.

`agents/` has the prompts and tools that `acp/` and `llm/` share. `sandbox.py` describes what a sandbox is asked to
allow, and `interpreter.py` says where bide's own Python and code are.
"""
