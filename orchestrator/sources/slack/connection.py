"""The connection to one Slack channel. An event is acknowledged only once what it asks for has been stored."""

import json
import logging
import time
from collections.abc import Collection
from contextlib import suppress

import aiohttp
import anyio
from anyio.abc import TaskStatus
from slack_sdk.errors import SlackApiError
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.async_client import AsyncBaseSocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from orchestrator.service.service import Service
from orchestrator.service.sources import Records
from orchestrator.sources.chat.connection import CHANNEL, ChatConnection, Message, try_each
from orchestrator.sources.chat.controls import WrongEntry
from orchestrator.sources.chat.settings import Slack
from orchestrator.sources.slack import blocks
from orchestrator.sources.source import Declined, Post, Unavailable, UnknownRefusal, secret_in
from schemas.errors import BideError
from schemas.values import JsonObject

SECONDS_BETWEEN_POSTS, _SECONDS_TO_CONNECT, _SECONDS_OF_DRIFT = 1.0, 30, 300
_ABOUT_ONE_REQUEST = (
    *("invalid_blocks", "invalid_arguments", "msg_too_long", "msg_blocks_too_long", "message_not_found"),
    *("thread_not_found", "cant_update_message", "edit_window_closed", "cannot_reply_to_message", "expired_trigger_id"),
    *("restricted_action_thread_locked", "invalid_blocks_format", "no_text", "user_not_in_channel"),
)
_ABOUT_THE_SOURCE = (
    *("not_authed", "invalid_auth", "account_inactive", "token_revoked", "token_expired", "not_allowed_token_type"),
    *("no_permission", "access_denied", "ekm_access_denied", "team_access_not_granted"),
    *("channel_not_found", "not_in_channel", "is_archived", "restricted_action", "posting_to_channel_denied"),
    *("restricted_action_read_only_channel", "restricted_action_thread_only_channel", "org_login_required"),
    "restricted_action_non_threadable_channel",
)
_PASSING = (
    *("ratelimited", "rate_limited", "message_limit_exceeded", "request_timeout", "service_unavailable"),
    *("internal_error", "fatal_error", "team_added_to_org"),
)
_NO_PREVIEWS = {"unfurl_links": False, "unfurl_media": False}
_QUIET = logging.getLogger("bide.slack")
_QUIET.disabled = True


class SlackConnection(ChatConnection):
    def __init__(self, service: Service, records: Records, settings: Slack) -> None:
        super().__init__(service, records, settings)
        self._channel, self._app_token = settings.channel, secret_in(settings.app_token_env)
        url, token = f"{settings.url.rstrip('/')}/", secret_in(settings.token_env)
        self._web = AsyncWebClient(token, base_url=url, logger=_QUIET, retry_handlers=[])
        self._bot, self._next_post = "", 0.0
        self._failure: Exception | None = None

    async def _request(self, method: str, token: str | None = None, /, **arguments: object) -> AsyncSlackResponse:
        # Every method takes a form, and only some take JSON.
        form = {name: it if isinstance(it, str) else json.dumps(it) for name, it in arguments.items() if it is not None}
        headers = {"Authorization": f"Bearer {token}"} if token else None
        try:
            return await self._web.api_call(method, data=form, headers=headers)
        except SlackApiError as error:
            raise _refusal(method, error) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(f"Slack cannot be reached ({error!s:.200}). bide keeps trying.") from None

    async def _call(self, method: str, token: str | None = None, /, **arguments: object) -> JsonObject:
        answer = (await self._request(method, token, **arguments)).data
        assert isinstance(answer, dict)
        return answer

    async def _messages(self, method: str, **arguments: object) -> list[JsonObject]:
        messages, cursor = [], None
        while True:
            page = await self._call(method, channel=self._channel, limit=200, cursor=cursor, **arguments)
            messages += page["messages"]
            if not (cursor := (page.get("response_metadata") or {}).get("next_cursor")):
                return messages

    async def check(self) -> str:
        identity = await self._request("auth.test")
        # Posting cannot be tried without a post, but every answer lists the token's scopes.
        scopes = {name.lower(): value for name, value in identity.headers.items()}.get("x-oauth-scopes")

        async def may_post() -> None:
            if scopes is not None and "chat:write" not in scopes.replace(",", " ").split():
                raise Unavailable(_lacks("chat.postMessage", "chat:write"))

        await try_each(
            may_post(),
            self._call("conversations.history", channel=self._channel, limit=1),
            self._call("apps.connections.open", self._app_token),
        )
        posting = "Slack did not say whether it has chat:write" if scopes is None else "It has chat:write"
        return f"{identity['user']} can read {self._channel} and open a socket. {posting}."

    async def listen(self, task_status: TaskStatus[None]) -> None:
        self._bot = (await self._call("auth.test"))["user_id"]
        address = (await self._call("apps.connections.open", self._app_token))["url"]
        # It is not left to connect again by itself, because what was sent meanwhile must then be asked for.
        socket = SocketModeClient(self._app_token, _QUIET, self._web, auto_reconnect_enabled=False)
        socket.wss_uri = address
        socket.socket_mode_request_listeners.append(self._on_request)
        try:
            with anyio.move_on_after(_SECONDS_TO_CONNECT):
                await socket.connect()  # type: ignore[no-untyped-call]
            session = socket.current_session
            task_status.started()
            while await socket.is_connected() and socket.current_session is session and not self._failure:
                await anyio.sleep(0.2)
        finally:
            with anyio.CancelScope(shield=True):
                await socket.close()  # type: ignore[no-untyped-call]
        raise self._failure or Unavailable("Its connection to Slack was closed. bide opens another.")

    async def _on_request(self, socket: AsyncBaseSocketModeClient, request: SocketModeRequest) -> None:
        try:
            answer = await self._handle(request.type, request.payload)
            await socket.send_socket_mode_response(SocketModeResponse(request.envelope_id, answer))
        except Exception as error:
            self._failure = error

    async def _handle(self, type: str, payload: JsonObject) -> JsonObject | None:
        if type == "events_api" and payload["event"].get("channel") == self._channel:
            if payload["event"]["type"] in ("message", "app_mention") and (message := self._read(payload["event"])):
                await self.hear(message)
        elif payload.get("type") == "block_actions" and payload.get("channel", {}).get("id") == self._channel:
            await self._on_a_button(payload, payload["actions"][0])
        elif payload.get("type") == "view_submission":
            return await self._on_a_dialog(payload["user"]["id"], payload["view"])
        return None

    def _read(self, event: JsonObject) -> Message | None:
        """Return None for a bot's post, an edit, or a notice of Slack's own."""
        is_a_persons = event.get("subtype") in (None, "thread_broadcast", "file_share") and not event.get("bot_id")
        if not is_a_persons or event.get("user") in (None, self._bot):
            return None
        text = event.get("text") or ""
        return Message(
            id=event["ts"],
            thread=event.get("thread_ts") or event["ts"],
            author=event["user"],
            text=blocks.as_typed(text, self._bot),
            mentions_the_bot=f"<@{self._bot}>" in text or f"<@{self._bot}|" in text,
            sent_at=float(event["ts"]),
            has_files=bool(event.get("files")),
        )

    async def _on_a_button(self, payload: JsonObject, action: JsonObject) -> None:
        person, button = payload["user"]["id"], action["action_id"]
        try:
            if button in blocks.OPEN_A_DIALOG:
                view = blocks.dialog(await self.open_card(person, action["value"]), button)
                await self._call("views.open", trigger_id=payload["trigger_id"], view=view)
            elif button != "page":
                await self.press(person, action["value"], button, {}, f"{person} {action['action_ts']}")
        except (BideError, Declined) as error:
            told, thread = blocks.message(Post("told", str(error)), None), payload.get("message", {}).get("thread_ts")
            with suppress(Declined):
                await self._call("chat.postEphemeral", channel=self._channel, user=person, thread_ts=thread, **told)

    async def _on_a_dialog(self, person: str, view: JsonObject) -> JsonObject | None:
        """A refusal keeps the dialog open, with all that was typed in it."""
        (attention, button), entries = json.loads(view["private_metadata"]), blocks.entries_in(view)
        try:
            await self.press(person, attention, button, entries, view["id"])
        except BideError as error:
            field = error.field if isinstance(error, WrongEntry) else next(iter(entries), "")
            return {"response_action": "errors", "errors": {field: error.message[:1000]}}
        return None

    async def messages_since(self, since: float, threads: Collection[str]) -> list[Message]:
        # The message that starts a thread says when that was last replied to, so quiet threads cost nothing.
        found = await self._messages("conversations.history", oldest=f"{min([since, *map(float, threads)]) - 1:.6f}")
        for first in list(found):
            if float(first.get("latest_reply") or ("inf" if first.get("reply_count") else 0)) >= since:
                with suppress(Declined):  # The thread may have been deleted meanwhile.
                    found += await self._messages("conversations.replies", ts=first["ts"], oldest=f"{since:.6f}")
        return list(filter(None, map(self._read, found)))

    async def _write(self, method: str, post: Post, **arguments: object) -> JsonObject:
        now = time.monotonic()
        turn = max(self._next_post, now)
        self._next_post = turn + SECONDS_BETWEEN_POSTS
        await anyio.sleep(turn - now)
        content = blocks.message(post, self.service.settings.web_url)
        return await self._call(method, channel=self._channel, **content, **arguments)

    async def send(self, place: str, post: Post) -> str:
        # A later card would go unseen in a thread that has scrolled away.
        is_later = post.card is not None and post.card.attention.number > 1
        options = {"thread_ts": place or None, "reply_broadcast": is_later or None}
        return str((await self._write("chat.postMessage", post, **options, **_NO_PREVIEWS))["ts"])

    async def find(self, place: str, post: Post, since: float) -> str | None:
        method = "conversations.history" if place == CHANNEL else "conversations.replies"
        for message in await self._messages(method, ts=place or None, oldest=f"{since - _SECONDS_OF_DRIFT:.6f}"):
            if any(block.get("block_id") == post.key for block in message.get("blocks") or []):
                return str(message["ts"])
        return None

    async def update(self, place: str, id: str, post: Post) -> None:
        await self._write("chat.update", post, ts=id)


def _lacks(method: str, scope: str) -> str:
    if method == "apps.connections.open":
        return "Its app-level token lacks the scope connections:write. Make one that has it."
    if method.startswith("conversations."):
        # Slack lists the scopes of every kind of conversation, whichever this one is.
        scope = "channels:history (for a private channel, groups:history)"
    return f"Its bot token lacks the scope {scope}. Add that, and install the app again."


def _advice(method: str, code: str) -> str:
    if method == "apps.connections.open":
        return "Check its app-level token, which starts with xapp- and needs connections:write."
    if code in ("not_in_channel", "channel_not_found"):
        return "Check the channel's id, and invite the bot to it."
    return "Check its bot token, and that the bot may post in the channel."


def _refusal(method: str, error: SlackApiError) -> Exception:
    response = error.response
    if getattr(response, "status_code", None) == 429:
        return Unavailable("Slack has asked bide to slow down.", float(response.headers.get("Retry-After", 60)))
    answer = response.data if isinstance(getattr(response, "data", None), dict) else {}
    code = answer.get("error")
    if not code or code in _PASSING or response.status_code >= 500:
        return Unavailable(f"Slack is failing ({code or 'no answer in JSON'}). bide keeps trying.")
    refused = f"Slack refused {method} ({code})."
    if code == "missing_scope":
        return Unavailable(_lacks(method, answer.get("needed") or "that it needs"))
    if code in _ABOUT_THE_SOURCE:
        return Unavailable(f"{refused} {_advice(method, code)}")
    return Declined(refused) if code in _ABOUT_ONE_REQUEST else UnknownRefusal(refused)
