"""Slack and Feishu, as far as a test can have them. bide reaches each with its official client, on a loopback socket.

Both have the same methods for what people do, so that one test runs against each.
"""

import asyncio
import base64
import itertools
import json
import time
from uuid import uuid4

from aiohttp import web
from lark_channel.ws.pb.pbbp2_pb2 import Frame
from slack_sdk.models.blocks import Block, Option
from slack_sdk.models.views import View

from support.embedded import eventually
from support.relay import Relay, refusal


class _Chat(Relay):
    def __init__(self, upstream):
        super().__init__(upstream)
        self.socket, self._answers = None, {}
        self.app.router.add_get("/socket", self._serve_a_socket)

    async def _serve_a_socket(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        self.socket = socket
        async for message in socket:
            id, answer = self._read_an_answer(message.data)
            if waiting := self._answers.pop(id, None):
                waiting.set_result(answer)
        self.socket = None if self.socket is socket else self.socket
        return socket

    async def _deliver(self, id, send):
        """Return the acknowledgement."""
        socket = await eventually(lambda: self.socket)
        answer = self._answers[id] = asyncio.Future()
        await send(socket)
        return await asyncio.wait_for(answer, 60)

    async def card(self, attention):
        """Wait for the post that is about that Attention."""

        async def find():
            return next((it for it in await self.posts() if f'"{attention}' in json.dumps(it["content"])), None)

        return await eventually(find)

    async def shows(self, text):
        async def find():
            return [it for it in await self.posts() if text in json.dumps(it["content"], ensure_ascii=False)]

        return await eventually(find)


def within(tree):
    """Yield every object in that JSON."""
    if isinstance(tree, dict):
        yield tree
    for part in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from within(part)


def check_blocks(blocks, most=50):
    """Run the SDK's validators, and check the documented limits that they lack."""
    assert 0 < len(blocks) <= most
    for block in blocks:
        assert Block.parse(block).to_dict()["type"] == block["type"]
    for part in within(blocks):
        if part.get("type") in ("plain_text", "text"):
            assert 0 < len(part["text"]) <= 3000
        for option in part.get("options", ()):
            Option(label=option["text"]["text"], value=option["value"]).validate_json()
        assert part.get("elements", True) and len(part.get("options", ())) <= 100


def check_message(blocks):
    check_blocks(blocks)
    # Slack's documents have no such limit, but its users report `msg_blocks_too_long` from about this size.
    assert len(json.dumps(blocks, ensure_ascii=False)) <= 12_000


def check_view(view):
    View(**view).validate_json()
    check_blocks(view["blocks"], most=100)


_SLACK_SCOPES = {
    "chat": "chat:write",
    "conversations": "channels:history,groups:history,mpim:history,im:history",
    "connections": "connections:write",
}


class Slack(_Chat):
    """`emulate` has the Web API. Socket Mode and people's clicks are added here."""

    async def call(self, who, method, **data):
        headers = {"Authorization": f"Bearer {who}"}
        async with self.session.post(f"{self.upstream}/api/{method}", headers=headers, json=data) as response:
            answer = await response.json()
        assert answer["ok"], (method, answer)
        return answer

    async def create(self):
        self.channel = (await self.call("robot", "conversations.create", name=uuid4().hex))["channel"]["id"]
        self.ids = {who: (await self.call(who, "auth.test"))["user_id"] for who in ("writer", "outsider", "robot")}
        for who in ("writer", "outsider"):
            await self.call(who, "conversations.join", channel=self.channel)
        self.variables = {"BIDE_SOURCE_SLACK": "robot", "BIDE_SOURCE_SLACK_APP": "xapp-1"}
        self.permissions = {"chat:write", "channels:history", "connections:write"}

    def table(self):
        people = f'people = {{ {self.ids["writer"]} = "writer" }}'
        return f'[sources.chat]\nkind = "slack"\nchannel = "{self.channel}"\nurl = "{self.url}/api"\n{people}\n'

    def is_a_post(self, sent):
        return sent.url.name in ("chat.postMessage", "chat.update")

    permanent, unknown, muted = "restricted_action_thread_locked", "a_new_reason", "restricted_action"

    def refusal(self, code):
        return refusal(200, {"ok": False, "error": code})

    async def answer(self, request, sent):
        needed = _SLACK_SCOPES.get(sent.url.name.removeprefix("apps.").partition(".")[0], "")
        if needed and not self.permissions & set(needed.split(",")):
            return refusal(200, {"ok": False, "error": "missing_scope", "needed": needed})
        if sent.url.name == "apps.connections.open":
            assert request.headers["Authorization"] == "Bearer xapp-1"
            return refusal(200, {"ok": True, "url": self.url.replace("http", "ws") + "/socket"})
        if "blocks" in sent.form:
            check_message(json.loads(sent.form["blocks"]))
        if "view" in sent.form:
            check_view(json.loads(sent.form["view"]))
        response = await super().answer(request, sent)
        response.headers["x-oauth-scopes"] = ",".join(self.permissions - {"connections:write"})
        return response

    def _read_an_answer(self, data):
        answer = json.loads(data)
        return answer["envelope_id"], answer.get("payload")

    async def _send(self, type, payload):
        envelope = {"envelope_id": uuid4().hex, "type": type, "payload": payload, "accepts_response_payload": True}
        return await self._deliver(envelope["envelope_id"], lambda socket: socket.send_json(envelope))

    async def write(self, text, thread=None, by="writer", to_the_bot=False, deliveries=2):
        text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        text = f"<@{self.ids['robot']}> {text}" if to_the_bot else text
        place = {"channel": self.channel} | ({"thread_ts": thread} if thread else {})
        ts = (await self.call(by, "chat.postMessage", text=text, **place))["ts"]
        for _ in range(deliveries):
            event = {"type": "message", "user": self.ids[by], "text": text, "ts": ts, **place}
            await self._send("events_api", {"event": event})
        return ts

    async def posts(self):
        found = []
        for first in reversed((await self.call("robot", "conversations.history", channel=self.channel))["messages"]):
            thread = await self.call("robot", "conversations.replies", channel=self.channel, ts=first["ts"])
            found += [(it, first["ts"]) for it in thread["messages"] if it.get("blocks")]
        return [{"id": it["ts"], "thread": thread, "content": it["blocks"]} for it, thread in found]

    def buttons(self, card):
        return [it["text"]["text"] for it in within(card["content"]) if it.get("type") == "button"]

    async def press(self, card, label, entries=None, by="writer"):
        """Return the reason for a refusal, if there is one. Every press is delivered twice."""
        label = "Edit and approve" if label == "Approve" and entries else label
        (button,) = [it for it in within(card["content"]) if "action_id" in it and it["text"]["text"] == label]
        trigger = (await self.call("robot", "views.generateTriggerId", user_id=self.ids[by]))["trigger_id"]
        who, before = {"user": {"id": self.ids[by]}}, len(self.sent)
        click = {"type": "block_actions", "channel": {"id": self.channel}, "trigger_id": trigger, **who}
        click["actions"] = [button | {"action_ts": str(time.time())}]
        await self._send("interactive", click)
        for sent in self.sent[before:]:
            if sent.url.name == "chat.postEphemeral":
                return sent.form["text"]
            if sent.url.name == "views.open":
                view = json.loads(sent.form["view"])
                inputs = [it for it in view["blocks"] if it["type"] == "input"]
                values = {it["block_id"]: {"entry": _slack_state(it, entries or {})} for it in inputs}
                view |= {"id": uuid4().hex, "state": {"values": values}}
                for _ in range(2):
                    answer = await self._send("interactive", {"type": "view_submission", "view": view, **who})
                return answer and " ".join(answer["errors"].values())
        await self._send("interactive", click)
        return next((sent.form["text"] for sent in self.sent[before:] if sent.url.name == "chat.postEphemeral"), None)


def _slack_state(block, entries):
    element, entry = block["element"], entries.get(block["label"]["text"])
    picked = [it for it in element.get("options", []) if it["text"]["text"] in (entry or ())]
    return {
        "plain_text_input": lambda: {"value": element.get("initial_value") if entry is None else entry},
        "static_select": lambda: {"selected_option": next(iter(picked), None)},
        "multi_static_select": lambda: {"selected_options": picked},
        "datepicker": lambda: {"selected_date": entry},
        "datetimepicker": lambda: {"selected_date_time": entry and int(entry.timestamp())},
    }[element["type"]]()


_FEISHU_PERMISSIONS = ("im:message:send_as_bot", "im:message:readonly", "im:message.group_msg")
_PLACEHOLDER = {"body": {"content": json.dumps({"elements": [[{"tag": "text", "text": "请升级至最新版本客户端"}]]})}}


class Feishu(_Chat):
    """Nobody has published a stand-in for it, so the routes that bide uses are here. Its lists have short pages."""

    channel = "oc_1"
    sends_values = False
    """Whether a form's button comes back with its value. Feishu's own documents say that such a button has none."""

    async def create(self):
        self._messages, self._numbers = {}, itertools.count(1)
        self.variables = {"BIDE_SOURCE_FEISHU": "a secret"}
        self.permissions = set(_FEISHU_PERMISSIONS)

    def table(self):
        keys = f'channel = "oc_1"\napp_id = "cli_1"\nurl = "{self.url}"\npeople = {{ ou_writer = "writer" }}'
        return f'[sources.chat]\nkind = "feishu"\n{keys}\n'

    def is_a_post(self, sent):
        return sent.method != "GET" and "messages" in sent.url.parts

    permanent, unknown, muted = 230072, 230999, 230035

    def refusal(self, code, message="No."):
        return refusal(400, {"code": code, "msg": message})

    def _add(self, kind, author, type, content, thread, **more):
        id = f"om_{next(self._numbers)}"
        if thread:
            more |= {"root_id": thread, "thread_id": self._messages[thread].setdefault("thread_id", f"omt_{thread}")}
        known = {"message_id": id, "chat_id": self.channel, "create_time": str(int(time.time() * 1000)), **more}
        sender = {"sender_type": kind, "id": author}
        self._messages[id] = known | {"sender": sender, "msg_type": type, "body": {"content": content}}
        return self._messages[id]

    async def answer(self, request, sent):
        assert len(sent.body) <= 30_000
        body, query = json.loads(sent.body or "{}"), sent.url.query
        match sent.method, sent.url.path.removeprefix("/open-apis/").strip("/").split("/"):
            case "POST", ["callback", "ws", "endpoint"]:
                answer = {"data": {"URL": self.url.replace("http", "ws") + "/socket?device_id=1&service_id=1"}}
            case "POST", ["auth", *_]:
                answer = {"tenant_access_token": "t-1", "expire": 7200}
            case "GET", ["bot", "v3", "info"]:
                answer = {"bot": {"open_id": "ou_robot", "app_name": "robot"}}
            case "GET", ["application", "v6", "scopes"]:
                # One that was asked for and not granted is listed too.
                granted = [(name, 1 if name in self.permissions else 2) for name in _FEISHU_PERMISSIONS]
                scopes = [{"scope_name": name, "grant_status": it, "scope_type": "tenant"} for name, it in granted]
                answer = {"data": {"scopes": scopes}}
            case "GET", ["im", "v1", "messages"] if "im:message.group_msg" not in self.permissions:
                return self.refusal(230027, "Lack of necessary permissions, ext=need scope: im:message.group_msg")
            case "GET", ["im", "v1", "messages"]:
                is_a_thread, start = query["container_id_type"] == "thread", int(query.get("page_token", 0))
                items = [
                    it
                    for it in self._messages.values()
                    if (it.get("thread_id") == query["container_id"] if is_a_thread else "root_id" not in it)
                ]
                if query.get("card_msg_content_type") != "user_card_content":
                    items = [it | _PLACEHOLDER if it["msg_type"] == "interactive" else it for it in items]
                page = {"items": items[start : start + 2], "has_more": len(items) > start + 2}
                answer = {"data": page | {"page_token": str(start + 2)}}
            case "GET", ["im", "v1", "messages", id]:
                answer = {"data": {"items": [self._messages[id]]}}
            case "POST", ["im", "v1", "messages", *rest]:
                answer = {"data": self._add("app", "cli_1", body["msg_type"], body["content"], next(iter(rest), None))}
            case "PATCH", ["im", "v1", "messages", id]:
                self._messages[id]["body"], answer = body, {}
        return refusal(200, {"code": 0, "msg": "ok"} | answer)

    def _read_an_answer(self, data):
        frame = Frame.FromString(data)
        answer = json.loads(frame.payload or "{}")
        assert answer.get("code", 200) == 200
        id = next((it.value for it in frame.headers if it.key == "message_id"), None)
        return id, json.loads(base64.b64decode(answer["data"])) if answer.get("data") else None

    async def _send(self, type, event, event_id):
        payload = json.dumps({"schema": "2.0", "header": {"event_type": type, "event_id": event_id}, "event": event})
        headers = {"type": "event", "message_id": uuid4().hex, "trace_id": "1", "sum": "1", "seq": "0"}
        frame = Frame(SeqID=1, LogID=1, service=1, method=1, payload=payload.encode())
        for key, value in headers.items():
            frame.headers.add(key=key, value=value)
        return await self._deliver(headers["message_id"], lambda socket: socket.send_bytes(frame.SerializeToString()))

    async def write(self, text, thread=None, by="writer", to_the_bot=False, deliveries=2):
        mentions = [{"key": "@_user_1", "id": "cli_1", "id_type": "app_id", "name": "robot"}] if to_the_bot else []
        content = json.dumps({"text": f"@_user_1 {text}" if to_the_bot else text})
        stored = self._add("user", f"ou_{by}", "text", content, thread, mentions=mentions)
        message = {name: stored.get(name) for name in ("message_id", "root_id", "chat_id", "create_time")}
        message |= {"message_type": "text", "content": content}
        message["mentions"] = [{"key": it["key"], "name": it["name"], "id": {"open_id": "ou_robot"}} for it in mentions]
        sender = {"sender_type": "user", "sender_id": {"open_id": f"ou_{by}"}}
        for _ in range(deliveries):
            await self._send("im.message.receive_v1", {"sender": sender, "message": message}, uuid4().hex)
        return stored["message_id"]

    async def posts(self):
        return [
            {"id": id, "thread": it.get("root_id", id), "content": json.loads(it["body"]["content"])}
            for id, it in self._messages.items()
            if it["sender"]["sender_type"] == "app"
        ]

    def buttons(self, card):
        return [it["text"]["content"] for it in within(card["content"]) if it.get("tag") == "button"]

    async def press(self, card, label, entries=None, by="writer"):
        (form,) = [it["elements"] for it in within(card["content"]) if it.get("tag") == "form"]
        (button,) = [it for it in form if it["tag"] == "button" and it["text"]["content"] == label]
        values = {
            control["name"]: _feishu_state(control, (entries or {}).get(caption["text"]["content"].partition(" (")[0]))
            for caption, control in itertools.pairwise(form)
            if caption["tag"] == "div"
        }
        action = {"tag": "button", "name": button["name"], "form_value": values}
        action |= {"value": button["behaviors"][0]["value"]} if self.sends_values else {}
        event = {"operator": {"open_id": f"ou_{by}"}, "action": action, "context": {"open_chat_id": self.channel}}
        for id in [uuid4().hex] * 2:
            toast = (await self._send("card.action.trigger", event, id))["toast"]
        return toast["content"] if toast["type"] == "error" else None


def _feishu_state(control, entry):
    picked = [it["value"] for it in control.get("options", []) if it["text"]["content"] in (entry or ())]
    return {
        "input": lambda: control["default_value"] if entry is None else entry,
        "select_static": lambda: next(iter(picked), None),
        "multi_select_static": lambda: picked,
        "date_picker": lambda: entry and f"{entry} +0800",
        "picker_datetime": lambda: entry and entry.strftime("%Y-%m-%d %H:%M %z"),
    }[control["tag"]]()
