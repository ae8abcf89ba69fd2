"""The policy in force: its files, and the child that runs its Python."""
