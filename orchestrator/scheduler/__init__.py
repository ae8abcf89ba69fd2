"""Background jobs: claims, timers, the lease and recovery. Each is one file with a `run_once`."""
