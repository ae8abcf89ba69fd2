"""The Orchestrator class, and what the front ends need beside it."""
