"""The routes under /api. None of them waits for a person."""
