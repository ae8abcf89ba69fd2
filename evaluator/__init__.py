"""Policies, and the verdicts that they give. Nothing else in bide decides whether a signal waits for a person.

`policy.py` reads `policy.toml` into the models of `rules.py`. `Evaluator.judge` (`evaluate.py`) then takes a signal
through four steps:

1. `parts.py` splits it into parts: each command, and each file that it touches. `shell/` reads a shell line for
   that, and `places.py` says where each path leads.
2. `matching.py` finds the rules that match each part. Where none does, `defaults.py` gives the verdict.
3. The strongest verdict on any part becomes the verdict on the signal.
4. `guards.py` raises that verdict to `hard` in the cases that always need a person.

`similar.py` says which actions one approval may cover, and `learning/` proposes rules from history.
"""
