"""The `llm` kind calls a model through Pydantic AI, in a loop that bide runs itself.

`executor.py` is the entry point, and `models.py` makes the model from its settings. `loop.py` runs one turn: it asks
the model for tool calls and carries them out. `responses.py` makes each of its replies safe to keep.
`tools.py` has the tools that work in the workspace, and `history.py`
keeps the conversation in the journal.
"""
