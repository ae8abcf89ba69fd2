"""Any model, in a loop of bide's own."""
