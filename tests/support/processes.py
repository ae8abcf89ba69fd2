"""Looking at processes by id."""

from contextlib import suppress

import psutil


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def processes_in(folder):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] if process.cwd().startswith(str(folder)) else []
    return found


def lines(path):
    return path.read_text().splitlines() if path.exists() else []
