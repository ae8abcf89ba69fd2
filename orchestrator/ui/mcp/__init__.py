"""`bide mcp`: bide's tools for the assistant that a person chats with. The assistant is a bot.

`server.py` speaks the protocol, and `tools.py` has what the assistant may do by itself. `replying.py` puts a card in
front of the person, if they have turned that on, and applies what they themselves enter. `folding.py` fits that
card into a small dialog.
"""
