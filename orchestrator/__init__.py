"""The lifecycle, the store, the scheduler and the front ends."""
