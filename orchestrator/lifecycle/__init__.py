"""The life of a ticket, with no I/O: (ticket, command, now) -> (ticket, events, effects)."""
