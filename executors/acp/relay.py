"""Started by an agent as its MCP server: joins standard input and output to the turn's socket."""

import os
import socket
import sys
import threading


def main(path: str) -> None:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(path)

    def to_the_agent() -> None:
        while data := connection.recv(65536):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        os._exit(0)

    threading.Thread(target=to_the_agent, daemon=True).start()
    while data := os.read(0, 65536):
        connection.sendall(data)


if __name__ == "__main__":
    main(sys.argv[1])
