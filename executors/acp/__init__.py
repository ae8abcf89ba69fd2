"""The `acp` kind runs a coding agent over the Agent Client Protocol (ACP).

`executor.py` is the entry point, and `conversation.py` runs one turn as a series of prompts, using these parts:

- `sessions.py` opens the conversation, and `prompting.py` sends one prompt and serves it until it ends.
- `client.py` puts all that the agent sends on one queue. `calls.py` puts each tool call together, and `actions.py`
  reads it as an action.
- `requests.py` serves the agent's requests, puts its actions to the gate, and decides when to stop a prompt.
- `updates.py` writes the transcript, `meter.py` counts the usage, and `failures.py` turns errors into reports.
- `memory.py` keeps the journal, with which a later turn resumes or rebuilds the conversation.
- `toolserver.py` serves bide's own tools over MCP. The agent reaches it by starting `relay.py`.

What differs between the known agents is in `presets.py` (how to start and treat each), `settings.py` (what each may do
without asking) and `inside/` (what each needs in a sandbox).
"""
