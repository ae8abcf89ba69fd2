"""The rules by which a ticket changes. Nothing here does I/O, so every rule can be tested with a plain call.

`machine.apply` takes a ticket's stored facts (`state.py`), one command (`commands.py`) and the time. It returns
a `Change`: the new facts, with the events, inputs and Attentions to add. The store calls it inside a transaction.
A command that is refused raises an error, and changes nothing. What each command does is in `rules/`.

How a ticket moves
------------------

    submit --> signal --> verdict --+-- proceed --> queued --> a turn --> its report is the next signal
                                    |                 ^
                                    +-- wait --> Attention --> a reply
                                    |
                                    +-- refuse (the executor is told why), or stop (the ticket ends)

1. Anything that could hold a ticket up is a *signal*: its submission, an action, a question, finished work, a
   failure. The ticket keeps the signal until the scheduler brings a *verdict* on it (`verdicts.py`). That comes
   from the Evaluator, which applies the rules in `policy.toml`. The strengths `none` and `notify` proceed, and
   `soft` and `hard` wait.
2. A verdict that needs a person opens an *Attention*. The ticket then has no turn and is not counted
   as running. `reply_table.py` says which replies fit which Attention, and `replies.py`, `messages.py` and
   `controls.py` carry them out. What the person decided is stored as an *input* for the executor.
3. When nothing holds it, a scheduler *claims* a numbered *turn* (`turns.py`). During the turn the executor puts
   actions to the gate (`gate.py`), and at the end it *reports* (`reports.py`). A write that carries the number of
   an earlier turn is rejected.
4. Work that is reported ready goes through three stages (`work.py`): the work itself, its checks, and, once it has
   been accepted, `on_accept`. Each takes a turn, except that work which is to be merged waits in the merge queue
   (`landing.py`). Then the ticket has succeeded.

Two words have a narrow meaning here. A *delivery* is starting the executor again to hand it a person's reply; if it
cannot be started, a `delivery` Attention opens. A *connection* is a program in a sandbox trying to reach a host.
It is put to the gate as an action whose `during` names the command that made it.

A ticket's *phase* is never stored as a fact. `phases.py` works it out from the facts, as it does the ticket's
place in the queue and its next timer.

Tickets affect each other only by sending commands, which the store applies in the same transaction
(`relatives.py`). `plans.py` covers a ticket that plans first, and `stacks.py` one that is built on another's work.
`limits.py`, `hosts.py` and `forks.py` cover limits on usage, lost hosts and forks.
`draft.py` is the working copy that all of the rules change, and `view.py` is what people are shown.
"""
