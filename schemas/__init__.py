"""Frozen values and their validation. This package imports nothing else of bide's, and does no I/O.

`values.py` has the base classes, and `errors.py` has the exception for every refusal. The rest fall into groups:

- `tickets.py`, `events.py` and `usage.py` describe a ticket, its history and what it has used. `actors.py` and
  `tokens.py` describe who acts on it.
- An executor declares its `abilities.py`, is given `inputs.py`, asks for `actions.py`, and ends its turn with one
  of the `reports.py`. `work.py` describes finished work, and `wire.py` has the lines of the stdio protocol.
- `signals.py` has what the Evaluator is given and what it returns, and `attentions.py` has the waits that follow.
- `forms.py` defines the forms of questions, and checks each value with `validation.py`. `typed.py` and `entries.py`
  turn what a person typed or picked into those values.
- `durations.py`, `hosts.py`, `sizes.py` and `toml.py` read and check other text that comes from outside.
"""
