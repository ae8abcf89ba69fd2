"""Where a ticket's files live."""
