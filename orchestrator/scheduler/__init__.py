"""Claiming, turns, timers and recovery. Each background job is one file with a `run_once`."""
