"""Frozen values and their validation. This package imports nothing else of bide's, and does no I/O.

`values.py` has the base classes, `errors.py` the exception for every refusal, and `sizes.py` the limits on input.

- `tickets.py`, `events.py` and `usage.py` describe a ticket, its history and what it has used. `actors.py` describes
  who acts on it, and `controls.py` what they can do to it.
- An executor is given `inputs.py`, asks for `actions.py`, and ends its turn with one of the `reports.py`. `work.py`
  describes finished work, and `wire.py` has the lines of the stdio protocol.
- `signals.py` has what the Evaluator is given and what it returns, and `attentions.py` has the waits that follow.
- `forms/` has the forms of questions, and `text/` reads and shows text.
"""
