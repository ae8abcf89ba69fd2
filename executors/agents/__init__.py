"""What the `acp` and `llm` kinds share, since both talk to a model.

`prompts.py` puts a ticket and its inputs into words. `tools.py` has the tools that bide gives the model, with which
it asks a person, reports, and hands work to child tickets.
"""
