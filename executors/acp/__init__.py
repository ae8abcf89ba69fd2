"""Coding agents, over the Agent Client Protocol."""
