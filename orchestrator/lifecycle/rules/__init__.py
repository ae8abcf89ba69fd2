"""What each family of commands does to a ticket. The docstring of `orchestrator.lifecycle` says how they fit."""
