"""Runs the dev server of work that is up for review, so that a person can see it in a browser.

A preview is a process of its own, and needs no scheduler. `records.py` starts and stops one, and says which are
running. `hosting.py` is that process: it prepares a copy of the reviewed snapshot, and runs the server there, in the
ticket's sandbox. `proxy.py` takes the browser's connections, and `door.py` lets them into the sandbox.
"""
