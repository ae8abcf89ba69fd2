"""An agent starts this script as its MCP server. It joins standard input and output to the turn's socket."""

import os
import socket
import sys
import threading


def main(path: str) -> None:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(path)

    def copy_to_agent() -> None:
        while data := connection.recv(65536):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        os._exit(0)

    threading.Thread(target=copy_to_agent, daemon=True).start()
    while data := os.read(0, 65536):
        connection.sendall(data)


if __name__ == "__main__":
    main(sys.argv[1])
