"""The warm process for commands, which a scheduler keeps beside it. `client.py` is the other side.

It has imported bide and nothing more. It opens no project, and has none of the scheduler's variables.
"""

import fcntl
import os
import resource
import select
import signal
import socket
import sysconfig
from contextlib import suppress
from importlib import import_module
from typing import Any

from executors import forking
from executors.interpreter import PACKAGES
from orchestrator.ui.cli.client import address, is_one_of_ours

_USUALLY_NEEDED = (
    *("orchestrator.ui.cli.session", "orchestrator.ui.cli.importing", "orchestrator.ui.cli.writing"),
    *("orchestrator.ui.cli.hand_edits", "orchestrator.ui.display.transcripts", "orchestrator.ui.display.figures"),
    *("orchestrator.service.reviews", "orchestrator.service.workspaces", "orchestrator.service.policy"),
    *("orchestrator.landing.bases", "orchestrator.landing.undo", "orchestrator.machine", "schemas.text.words"),
    *("executors.acp.executor", "executors.llm.executor", "executors.shell", "executors.stdio", "jsonschema"),
    "encodings.utf_8_sig",
)


def _installed_code() -> list[int]:
    """Return something that differs once bide or any package has been installed, upgraded or edited."""
    files = [sysconfig.get_path("purelib")]
    for package in PACKAGES:
        files += [f"{folder}/{name}" for folder, _, names in os.walk(package) for name in names if name[-3:] == ".py"]
    return [os.stat(file).st_ctime_ns for file in files]


def _warm_up() -> None:
    """Do once what each command would otherwise do at its start."""
    import anyio
    from typer.core import TyperGroup

    from orchestrator.config.loading import installed_kinds
    from orchestrator.service.service import prepare_for_many_commands
    from orchestrator.ui.cli.commands import declare
    from orchestrator.ui.cli.main import program
    from orchestrator.ui.display.markdown import markdown
    from orchestrator.ui.display.syntax import load_common_lexers
    from orchestrator.ui.display.terminal import make_plain_console

    for name in _USUALLY_NEEDED:
        import_module(name)
    commands = program()
    assert isinstance(commands, TyperGroup)
    for command in (commands, *commands.commands.values()):
        # Typer builds the validator of each option when it first reads a command line. This runs no command.
        command.make_context(command.name, [], resilient_parsing=True)
    load_common_lexers()
    make_plain_console(80).print(markdown("# A heading\n\n- **Some** `text` ✓\n\n```python\npass\n```"))
    installed_kinds()
    prepare_for_many_commands()
    anyio.run(anyio.sleep, 0)
    declare.is_in_a_fork = True


def _become_the_command(request: dict[str, Any]) -> None:
    os.umask(request["umask"])
    for limit, values in request["limits"]:
        with suppress(ValueError):
            resource.setrlimit(limit, values)
    for it in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        usual = signal.default_int_handler if it == signal.SIGINT else signal.SIG_DFL
        signal.signal(it, signal.SIG_IGN if it in request["ignored"] else usual)
    # The system kills this process if the client is killed, and so closes its end.
    connection = request["connection"]
    fcntl.fcntl(connection, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(connection, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(connection, fcntl.F_SETFL, os.O_ASYNC)
    if select.select([connection], [], [], 0)[0]:
        os._exit(1)


def main() -> None:
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    while True:
        # Another scheduler's warm process may be serving, for as long as that one runs.
        with suppress(OSError):
            listener.bind(address())
            break
        if select.select([0], [], [], 2)[0]:
            return
    code = _installed_code()
    _warm_up()
    listener.listen(128)

    def take(listener: socket.socket) -> forking.Request | None:
        with suppress(OSError, ValueError), listener.accept()[0] as connection:
            if not is_one_of_ours(connection):
                return None
            if _installed_code() != code:
                listener.close()
                return None
            connection.settimeout(1)
            connection.send(b"!")
            if request := forking.receive(connection):
                # The child is given the connection too, under the next number.
                fields, (*given, report) = request
                fields["connection"] = max(fields["descriptors"]) + 1
                fields["descriptors"].append(fields["connection"])
                return fields, [*given, connection.detach(), report]
        return None

    forking.fork_on_request(listener, take, _become_the_command)
    from orchestrator.ui.cli.main import main

    try:
        main()
    except SystemExit as leaving:
        forking.exit_quickly(int(leaving.code or 0))


if __name__ == "__main__":
    main()
