"""Runs a dev server, and connects to it for bide, which is outside the sandbox and so on another network.

It runs on a bare Python. Its arguments are the path of bide's socket, and the server's command. For each port that
bide sends, it sends back a socket that is connected to that port, or none if nothing listens there.
"""

import os
import signal
import socket
import subprocess
import sys
import threading


def connect_for(bide: socket.socket) -> None:
    while port := bide.recv(2, socket.MSG_WAITALL):
        for address in ("127.0.0.1", "::1"):
            try:
                connection = socket.create_connection((address, int.from_bytes(port, "big")), timeout=5)
            except OSError:
                continue
            with connection:
                socket.send_fds(bide, [b"."], [connection.fileno()])
            break
        else:
            bide.send(b".")
    # bide has been killed, and the server must not outlive it.
    os.killpg(0, signal.SIGKILL)


def main(path: str, *command: str) -> None:
    bide = socket.socket(socket.AF_UNIX)
    bide.connect(path)
    # Several dev servers exit when their standard input closes.
    server = subprocess.Popen(command, stdin=subprocess.PIPE)
    threading.Thread(target=connect_for, args=(bide,), daemon=True).start()
    sys.exit(server.wait())


if __name__ == "__main__":
    main(*sys.argv[1:])
