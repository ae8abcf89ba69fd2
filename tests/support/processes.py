"""Looking at processes by id."""

import psutil


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def lines(path):
    return path.read_text().splitlines() if path.exists() else []
