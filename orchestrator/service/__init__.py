"""All that can be asked of bide. Every front end, and every source, works through a `Service` and nothing below it.

A `Service` (`service.py`) has one part for each subject:

- `tickets` submits, shows, lists and forks them.
- `replies` sends answers, approvals, messages and controls to the lifecycle.
- `inbox` lists the open Attentions, in one order for every front end, and makes their cards.
- `feed` reads and follows events.
- `digests` says what ended in a period, what is open, and what it cost.
- `workspaces` shows diffs, hands a workspace over to a person, and clears old ones away.
- `policy` checks, explains and improves the policy.
- `admin` runs and stops schedulers, and looks after holds, backups and figures. `tokens` looks after tokens.

Whoever asks is an `Actor`. Results are values from `schemas`, never the store's own. A refusal is a `BideError` in
words that suit any front end, and the front end adds how to take the next step in it.
"""
