"""Text from outside: shortening it, showing its hidden characters, and reading words, durations and hosts in it."""
