"""Keeps the long connection. Feishu's library takes an event loop when it is imported, so it needs its own process.

The first line of standard input has the settings. Each event is written as a line of JSON, and acknowledged once a line
has come back. An empty line says that the connection is up. The process ends when the connection or its input does.
"""

import json
import os
import queue
import sys
import threading
from typing import Any


def main() -> None:
    settings, answers = json.loads(sys.stdin.readline()), queue.Queue[str]()
    # The library logs to standard output.
    to_bide = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    from lark_channel.core.json import JSON
    from lark_channel.event.dispatcher_handler import EventDispatcherHandler
    from lark_channel.ws import client

    def read_answers() -> None:
        for line in sys.stdin:
            answers.put(line)
        os._exit(0)

    def hand_over(event: object) -> Any:
        print(json.dumps(json.loads(JSON.marshal(event))), file=to_bide, flush=True)
        return json.loads(answers.get())

    handler = EventDispatcherHandler.builder("", "")
    handler.register_p2_im_message_receive_v1(hand_over).register_p2_card_action_trigger(hand_over)
    connection = client.Client(**settings, event_handler=handler.build(), handshake_timeout=30, trust_env_proxy=True)
    # bide starts another process, and asks for what was sent meanwhile.
    connection.on_reconnecting = lambda: os._exit(1)
    threading.Thread(target=read_answers, daemon=True).start()
    # The library has no public way to tell when it has connected. `start` finds that done, and goes on.
    client.loop.run_until_complete(connection._connect())
    print(file=to_bide, flush=True)
    connection.start()


if __name__ == "__main__":
    main()
