"""The connection to one Feishu group. An event is acknowledged only once what it asks for has been stored."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import anyio
from anyio.abc import TaskStatus
from anyio.streams.buffered import BufferedByteReceiveStream

from orchestrator.processes.reaper import end_helper
from orchestrator.service.service import Service
from orchestrator.service.sources import Records
from orchestrator.sources.chat.connection import CHANNEL, ChatConnection, Message, try_each
from orchestrator.sources.chat.settings import Feishu
from orchestrator.sources.feishu import cards
from orchestrator.sources.source import Declined, Post, Unavailable, UnknownRefusal, secret_in
from schemas import sizes
from schemas.errors import BideError, how_to_install
from schemas.values import JsonObject

SECONDS_BETWEEN_POSTS, _SECONDS_OF_DRIFT = 0.25, 300
_MESSAGES = "im/v1/messages"
_TOO_FAST = (99991400, 230020)
_ABOUT_ONE_REQUEST = (
    *(230001, 230022, 230025, 230028, 230099),  # The card is not valid, is too long, or fails the tenant's audit.
    *(230011, 230019, 230031, 230050, 230110, 230111),  # The message is gone, hidden or too old.
    *(230054, 230071, 230072, 230075),  # That message cannot have a thread.
)
_ABOUT_THE_SOURCE = (230002, 230006, 230013, 230018, 230027, 230034, 230035, 230036, 230049)
"""Such as a bot that is outside the group, or muted. So are all the codes that are not about messages."""
_ABOUT_MESSAGES = range(230000, 231000)
_PERMISSIONS = {"im:message:send_as_bot": "post and update cards", "im:message:readonly": "read a thread"}
"""`im:message` includes both."""


class FeishuConnection(ChatConnection):
    def __init__(self, service: Service, records: Records, settings: Feishu, session: aiohttp.ClientSession) -> None:
        super().__init__(service, records, settings)
        if find_spec("lark_channel") is None:
            raise Unavailable(f"It needs lark_channel. {how_to_install('feishu')}")
        self._url, self._channel, self._session = settings.url.rstrip("/"), settings.channel, session
        self._login = {"app_id": settings.app_id, "app_secret": secret_in(settings.token_env)}
        self._token, self._token_ends, self._bot = "", 0.0, ""
        self._proxy = _proxy_for(self._url)

    async def _request(self, method: str, path: str, **options: Any) -> JsonObject:
        """A path that does not start with a slash is within the API."""
        url = self._url + (path if path.startswith("/") else f"/open-apis/{path}")
        try:
            async with self._session.request(method, url, proxy=self._proxy, **options) as response:
                if response.status == 429:
                    seconds = float(response.headers.get("x-ogw-ratelimit-reset", 60))
                    raise Unavailable("Feishu has asked bide to slow down.", seconds)
                answer: JsonObject = await response.json()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(f"Feishu cannot be reached ({error!s:.200}). bide keeps trying.") from None
        if answer["code"]:
            raise _refusal(answer, response.status)
        return answer

    async def _call(self, method: str, path: str, **options: Any) -> JsonObject:
        if time.monotonic() > self._token_ends:
            answer = await self._request("POST", "auth/v3/tenant_access_token/internal", json=self._login)
            self._token, self._token_ends = answer["tenant_access_token"], time.monotonic() + answer["expire"] / 2
        return await self._request(method, path, headers={"Authorization": f"Bearer {self._token}"}, **options)

    async def _messages(self, place: str, since: float) -> list[JsonObject]:
        """Return those of the group since that time, or all of a thread's."""
        query: dict[str, str | int] = {"container_id_type": "chat", "container_id": self._channel}
        if place == CHANNEL:
            query["start_time"] = int(since)
        else:
            (first,) = (await self._call("GET", f"{_MESSAGES}/{place}"))["data"]["items"][:1]
            if not first.get("thread_id"):
                return []
            query = {"container_id_type": "thread", "container_id": first["thread_id"]}
        # Without that type, a card is given back as a request to upgrade the client, and could not be found.
        query |= {"page_size": 50, "card_msg_content_type": "user_card_content"}
        messages: list[JsonObject] = []
        while True:
            page = (await self._call("GET", _MESSAGES, params=query))["data"]
            messages += page.get("items") or []
            if not page.get("has_more"):
                return messages
            query["page_token"] = page["page_token"]

    async def check(self) -> str:
        bot = (await self._call("GET", "bot/v3/info"))["bot"]
        login = {"AppID": self._login["app_id"], "AppSecret": self._login["app_secret"]}
        await try_each(
            self._check_permissions(),
            # This needs `im:message.group_msg`, and a refusal names that.
            self._messages(CHANNEL, time.time()),
            # This only asks for the long connection's address. Opening it would take events from a scheduler.
            self._request("POST", "/callback/ws/endpoint", json=login),
        )
        return f"{bot['app_name']} can read {self._channel} and ask for a long connection. It has permission to post."

    async def _check_permissions(self) -> None:
        """Posting cannot be tried without a post, but Feishu lists what the app has been granted."""
        scopes = (await self._call("GET", "application/v6/scopes"))["data"].get("scopes") or []
        granted = {it["scope_name"] for it in scopes if it["grant_status"] == 1 and it.get("scope_type") != "user"}
        missing = [f"{name}, to {use}" for name, use in _PERMISSIONS.items() if not {name, "im:message"} & granted]
        if missing:
            raise Unavailable(f"The app lacks {', and '.join(missing)}. Add that, and publish the app again.")

    async def listen(self, task_status: TaskStatus[None]) -> None:
        self._bot = (await self._call("GET", "bot/v3/info"))["bot"]["open_id"]
        command = [sys.executable, "-P", str(Path(__file__).with_name("listener.py"))]
        process = await anyio.open_process(command, stderr=subprocess.DEVNULL, start_new_session=True)
        assert process.stdin and process.stdout
        lines = BufferedByteReceiveStream(process.stdout)
        try:
            with suppress(anyio.IncompleteRead, anyio.BrokenResourceError):
                await process.stdin.send(json.dumps(self._login | {"domain": self._url}).encode() + b"\n")
                await lines.receive_until(b"\n", sizes.LINE)
                task_status.started()
                while True:
                    event = json.loads(await lines.receive_until(b"\n", sizes.LINE))
                    await process.stdin.send(json.dumps(await self._handle(event)).encode() + b"\n")
        finally:
            await end_helper(process)
        raise Unavailable("Its long connection was closed or refused. If that goes on, check the app's subscription.")

    async def _handle(self, whole: JsonObject) -> JsonObject | None:
        event = whole["event"]
        if "action" in event:
            return await self._on_a_button(whole["header"]["event_id"], event)
        message, sender = event["message"], event["sender"]
        if sender["sender_type"] == "user" and message["chat_id"] == self._channel:
            mentions = [it | {"id": it["id"].get("open_id")} for it in message.get("mentions") or []]
            shaped = {"msg_type": message["message_type"], "body": message, "mentions": mentions}
            await self.hear(self._read(message | shaped, sender["sender_id"]["open_id"]))
        return None

    def _read(self, message: JsonObject, author: str) -> Message:
        """`message` is as a list of messages has it."""
        has_words = message["msg_type"] in ("text", "post")
        text, mentions = cards.text_in(message["body"]["content"]) if has_words else "", message.get("mentions") or []
        # An event names the bot by its open id, and a list of messages may name it by its app's.
        the_bot = (self._bot, self._login["app_id"])
        names = {it["key"]: "" if it["id"] in the_bot else f"@{it['name']}" for it in mentions}
        return Message(
            id=message["message_id"],
            thread=message.get("root_id") or message["message_id"],
            author=author,
            text=re.sub(r"@_user_\d+", lambda key: names.get(key[0], key[0]), text).strip(),
            mentions_the_bot=any(it["id"] in the_bot for it in mentions),
            sent_at=int(message["create_time"]) / 1000,
            has_files=not has_words or "image_key" in message["body"]["content"],
        )

    async def _on_a_button(self, id: str, event: JsonObject) -> JsonObject | None:
        """A refusal leaves the card as it is, with all that was typed in it."""
        if event["context"]["open_chat_id"] != self._channel:
            return None
        try:
            about, button = cards.pressed_in(event["action"])
            attention = await self.service.inbox.attention(about)
            entries = cards.entries_in(event["action"].get("form_value") or {}, attention)
            await self.press(event["operator"]["open_id"], attention.id, button, entries, id)
        except BideError as error:
            return {"toast": {"type": "error", "content": error.message[:300]}}
        return {"toast": {"type": "success", "content": "Done."}}

    async def messages_since(self, since: float, threads: Collection[str]) -> list[Message]:
        found = []
        for place in (CHANNEL, *threads):
            with suppress(Declined):
                found += await self._messages(place, since)
        by_people = [it for it in found if it["sender"]["sender_type"] == "user" and not it.get("deleted")]
        return [self._read(message, message["sender"]["id"]) for message in by_people]

    async def send(self, place: str, post: Post) -> str:
        await anyio.sleep(SECONDS_BETWEEN_POSTS)
        # Feishu itself drops a second message with the same uuid, but only for an hour.
        message = {"msg_type": "interactive", "content": self._content(post), "uuid": post.key}
        if place == CHANNEL:
            path, address = f"{_MESSAGES}?receive_id_type=chat_id", {"receive_id": self._channel}
            return str((await self._call("POST", path, data=_as_json(message | address)))["data"]["message_id"])
        reply = _as_json({**message, "reply_in_thread": True})
        return str((await self._call("POST", f"{_MESSAGES}/{place}/reply", data=reply))["data"]["message_id"])

    def _content(self, post: Post) -> str:
        return cards.content(post, self.service.settings.web_url)

    async def find(self, place: str, post: Post, since: float) -> str | None:
        for message in await self._messages(place, since - _SECONDS_OF_DRIFT):
            if message["sender"]["sender_type"] == "app" and cards.mark_of(post) in message["body"]["content"]:
                return str(message["message_id"])
        return None

    async def update(self, place: str, id: str, post: Post) -> None:
        await anyio.sleep(SECONDS_BETWEEN_POSTS)
        await self._call("PATCH", f"{_MESSAGES}/{id}", data=_as_json({"content": self._content(post)}))


def _proxy_for(url: str) -> str | None:
    """aiohttp could find this itself, but would then take a login from `~/.netrc` too, in conflict with the token."""
    parts = urlsplit(url)
    return None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)


def _refusal(answer: JsonObject, status: int) -> Exception:
    code, said = answer["code"], f"Feishu said: {answer['msg']} ({answer['code']})."
    if code in _TOO_FAST:
        return Unavailable("Feishu has asked bide to slow down.", 5)
    if status >= 500:
        return Unavailable(f"{said} bide keeps trying.")
    if code in _ABOUT_ONE_REQUEST:
        return Declined(said)
    if code in _ABOUT_MESSAGES and code not in _ABOUT_THE_SOURCE:
        return UnknownRefusal(said)
    return Unavailable(f"{said} Check the app's id, secret and permissions, and that it is in the group.")


def _as_json(body: JsonObject) -> aiohttp.BytesPayload:
    """The usual encoding would write each Chinese character as six bytes, and the limit is in bytes."""
    content = json.dumps(body, ensure_ascii=False).encode()
    return aiohttp.BytesPayload(content, content_type="application/json; charset=utf-8")
