"""The first program inside a Linux sandbox. It opens the way out, and then becomes the real command.

The sandbox has a network of its own. This listens on some of its loopback ports and hands the listening sockets
to bide, which accepts the connections from outside. So nothing of bide's stays running inside. The command starts
only when bide says so, which lets bide get the workspace ready while the sandbox comes up.

Its arguments are the descriptor that leads to bide, the ports, the most threads or 0, and the command.
"""

# The modules behind `os`, `socket` and `signal`, which would take longer to import than the sandbox takes to start.
import _signal  # type: ignore[import-not-found]
import _socket
import posix
import resource
import sys


def main(descriptor: str, ports: str, most_threads: str, *command: str) -> None:
    listeners = []
    for port in ports.split(","):
        listener = _socket.socket()
        listener.bind(("127.0.0.1", int(port)))
        listener.listen(128)
        listeners.append(listener)
    handed_over = b"".join(listener.fileno().to_bytes(4, sys.byteorder) for listener in listeners)
    to_bide = _socket.socket(fileno=int(descriptor))
    to_bide.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, handed_over)])
    if not to_bide.recv(1):
        sys.exit(1)
    to_bide.close()
    if int(most_threads):
        resource.setrlimit(resource.RLIMIT_NPROC, (int(most_threads), int(most_threads)))
    # If memory runs out all the same, the kernel is to end a sandbox's process before one of the user's or bide's.
    try:
        with open("/proc/self/oom_score_adj", "wb", buffering=0) as file:
            file.write(b"900")
    except OSError:
        pass
    # Python ignores these, and the command would inherit that.
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    try:
        if "/" in command[0]:
            posix.execv(command[0], command)
        import os

        os.execvp(command[0], command)
    except OSError as error:
        print(f"{command[0]} could not be started in the sandbox: {error}", file=sys.stderr)
        sys.exit(127)


if __name__ == "__main__":
    main(*sys.argv[1:])
