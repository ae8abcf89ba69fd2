"""The `acp` kind runs a coding agent over the Agent Client Protocol (ACP).

`executor.py` is the entry point, and `conversation.py` runs one turn, using these parts:

- `client.py` puts all that the agent sends on one queue, and `calls.py` turns its tool calls into actions.
- `requests.py` serves the agent's requests, puts its actions to the gate, and decides when to stop a prompt.
- `updates.py` passes on what the agent says and uses, and `failures.py` turns its errors into reports.
- `memory.py` keeps the journal, with which a later turn resumes or rebuilds the conversation.
- `toolserver.py` serves bide's own tools over MCP. The agent reaches it by starting `relay.py`.

What differs between the known agents is mostly in `presets.py` (how to start each), `needs.py` (what each needs in a
sandbox) and `allowlists.py` (what each may do without asking). The last two read the agent's settings files with
`settings.py`.
"""
