"""The scheduler, which starts turns and does whatever else no request sets off.

`scheduler.py` starts the background jobs, wakes them when the store changes, and shuts them down. Each job is one
file, with a `run_once` that is called again when the job's alarm rings or the delay that it returned has passed:

- `lease.py` renews the lease that this scheduler's turns run under.
- `claims.py` fills the free slots with turns. `room.py` says what is free, and `queue_cache.py` saves it from reading
  the queue each time.
- `timers.py` gets verdicts on signals, and fires the timers that are due.
- `monitor.py` stores the output of running turns, and cuts short those that are over a limit.
- `recovery.py` ends the turns of schedulers that have died.
- `merging.py` moves on the merge queues.
- `schedules.py` makes the tickets that a schedule has due.
- `tidying.py` clears away the workspaces and branches of tickets that have succeeded.
- `hosts.py` reports tickets whose host has gone. It runs only with a database that several hosts share.

Several schedulers may work on one project. They coordinate only through the store.
"""
