"""What the kinds that talk to a model share: the words that it is told, and the tools that bide gives it."""
