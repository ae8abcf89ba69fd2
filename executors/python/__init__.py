"""Python flows: ordinary async functions that wait for people by replaying a journal."""
