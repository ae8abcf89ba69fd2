"""One reply, one error and one request, as each of four model APIs documents them.

Streams come in small pieces, and usage is given where and when the real service gives it.
"""

import json
import re
from dataclasses import dataclass


@dataclass
class Bill:
    """The tokens of one request. `fresh`, `read` and `written` are its input: uncached, from the cache, and into it."""

    model: str
    fresh: int
    read: int
    written: int
    output: int

    @property
    def input(self):
        return self.fresh + self.read + self.written

    @property
    def total(self):
        return self.input + self.output


@dataclass
class Output:
    id: str
    bill: Bill
    text: str
    thought: str
    tool: str | None
    arguments: str
    is_cut_off: bool


def pieces(text):
    return re.findall(r"(?s).{1,%d}" % max(7, len(text) // 20), text)  # noqa: UP031


def named_events(events):
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def plain_events(events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events)


class Anthropic:
    """It caches only what a request marks, and charges for writing to the cache."""

    ERRORS = {401: "authentication_error", 429: "rate_limit_error", 500: "api_error", 529: "overloaded_error"}  # noqa: RUF012

    def too_long(self, tokens, most):
        return self.error(400, f"prompt is too long: {tokens} tokens > {most} maximum")

    def error(self, status, message):
        kind = self.ERRORS.get(status, "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}, "request_id": "req_1"}

    def whole(self, out):
        blocks = [{"type": "thinking", "thinking": out.thought, "signature": "c2ln"}] if out.thought else []
        blocks += [{"type": "text", "text": out.text}] if out.text else []
        if out.tool:
            given = {} if out.is_cut_off else json.loads(out.arguments)
            blocks.append({"type": "tool_use", "id": f"toolu_{out.id}", "name": out.tool, "input": given})
        bill = out.bill
        usage = {"input_tokens": bill.fresh, "output_tokens": bill.output}
        usage |= {"cache_read_input_tokens": bill.read, "cache_creation_input_tokens": bill.written}
        stop = "max_tokens" if out.is_cut_off else "tool_use" if out.tool else "end_turn"
        facts = {"id": f"msg_{out.id}", "type": "message", "role": "assistant", "model": bill.model}
        return facts | {"content": blocks, "stop_reason": stop, "stop_sequence": None, "usage": usage}

    def stream(self, out):
        whole = self.whole(out)
        start = whole | {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
        events = [{"type": "message_start", "message": start}, {"type": "ping"}]
        for index, block in enumerate(whole["content"]):
            key, delta, text = {
                "thinking": ("thinking", "thinking_delta", out.thought),
                "text": ("text", "text_delta", out.text),
                "tool_use": ("partial_json", "input_json_delta", out.arguments),
            }[block["type"]]
            empty = block | ({"input": {}} if key == "partial_json" else {key: ""})
            deltas = [{"type": delta, key: piece} for piece in pieces(text)]
            deltas += [{"type": "signature_delta", "signature": "c2ln"}] if key == "thinking" else []
            events.append({"type": "content_block_start", "index": index, "content_block": empty})
            events += [{"type": "content_block_delta", "index": index, "delta": it} for it in deltas]
            events.append({"type": "content_block_stop", "index": index})
        end = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        events.append({"type": "message_delta", "delta": end, "usage": {"output_tokens": out.bill.output}})
        return named_events([*events, {"type": "message_stop"}])


class Chat:
    def too_long(self, tokens, most):
        message = f"This model's maximum context length is {most} tokens. However, your messages resulted in {tokens}."
        return self.error(400, message, "context_length_exceeded")

    def error(self, status, message, code=None):
        code = code or {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(status)
        kind = "server_error" if status >= 500 else "invalid_request_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def whole(self, out):
        message = {"role": "assistant", "content": out.text or None}
        message |= {"reasoning_content": out.thought} if out.thought else {}
        if out.tool:
            function = {"name": out.tool, "arguments": out.arguments}
            message["tool_calls"] = [{"id": f"call_{out.id}", "type": "function", "function": function}]
        stop = "length" if out.is_cut_off else "tool_calls" if out.tool else "stop"
        bill = out.bill
        usage = {"prompt_tokens": bill.input, "completion_tokens": bill.output, "total_tokens": bill.total}
        usage["prompt_tokens_details"] = {"cached_tokens": bill.read}
        facts = {"id": f"chatcmpl-{out.id}", "object": "chat.completion", "created": 1, "model": bill.model}
        return facts | {"choices": [{"index": 0, "message": message, "finish_reason": stop}], "usage": usage}

    def stream(self, out):
        whole = self.whole(out)
        (choice,) = whole["choices"]
        deltas = [{"role": "assistant"}, *({"reasoning_content": piece} for piece in pieces(out.thought))]
        deltas += [{"content": piece} for piece in pieces(out.text)]
        for call in choice["message"].get("tool_calls", ()):
            deltas.append({"tool_calls": [call | {"index": 0, "function": {"name": out.tool, "arguments": ""}}]})
            deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": it}}]} for it in pieces(out.arguments)]
        choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
        choices.append({"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]})
        chunk = whole | {"object": "chat.completion.chunk"}
        chunks = [chunk | {"choices": [it], "usage": None} for it in choices]
        return plain_events([*chunks, chunk | {"choices": []}]) + "data: [DONE]\n\n"


class Responses(Chat):
    def whole(self, out):
        items = []
        if out.thought:
            summary = [{"type": "summary_text", "text": out.thought}]
            items.append({"type": "reasoning", "id": f"rs_{out.id}", "summary": summary})
        if out.text:
            content = [{"type": "output_text", "text": out.text, "annotations": []}]
            items.append({"type": "message", "id": f"msg_{out.id}", "role": "assistant", "content": content})
        if out.tool:
            namespace, _, name = out.tool.rpartition(".")
            call = {"type": "function_call", "call_id": f"call_{out.id}", "name": name, "arguments": out.arguments}
            items.append(call | ({"namespace": namespace} if namespace else {}))
        bill = out.bill
        usage = {"input_tokens": bill.input, "output_tokens": bill.output, "total_tokens": bill.total}
        usage |= {
            "input_tokens_details": {"cached_tokens": bill.read},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        ending = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        facts = {"id": f"resp_{out.id}", "object": "response", "model": bill.model, "output": items, "usage": usage}
        return facts | (ending if out.is_cut_off else {"status": "completed"})

    def stream(self, out):
        whole = self.whole(out)
        events = [
            {"type": "response.created", "response": whole | {"status": "in_progress", "output": [], "usage": None}}
        ]
        for index, item in enumerate(whole["output"]):
            where = {"item_id": item.get("id"), "output_index": index, "content_index": 0, "summary_index": 0}
            kind, text, empty = {
                "reasoning": ("reasoning_summary_text", out.thought, {"summary": []}),
                "message": ("output_text", out.text, {"content": []}),
                "function_call": ("function_call_arguments", out.arguments, {"arguments": ""}),
            }[item["type"]]
            events.append({"type": "response.output_item.added", "output_index": index, "item": item | empty})
            events += [{"type": f"response.{kind}.delta", "delta": piece, **where} for piece in pieces(text)]
            events.append({"type": "response.output_item.done", "output_index": index, "item": item})
        return named_events([*events, {"type": f"response.{whole['status']}", "response": whole}])


class Gemini:
    ERRORS = {401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED", 500: "INTERNAL", 503: "UNAVAILABLE"}  # noqa: RUF012

    def too_long(self, tokens, most):
        message = f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({most})."
        return self.error(400, message)

    def error(self, status, message):
        return {"error": {"code": status, "message": message, "status": self.ERRORS.get(status, "INVALID_ARGUMENT")}}

    def _chunks(self, out):
        parts = [{"text": out.thought, "thought": True}] if out.thought else []
        parts += [{"text": piece} for piece in pieces(out.text)]
        if out.tool and not out.is_cut_off:
            parts.append({"functionCall": {"name": out.tool, "args": json.loads(out.arguments)}})
        bill = out.bill
        so_far = {"promptTokenCount": bill.input, "totalTokenCount": bill.input}
        facts = {"modelVersion": bill.model, "responseId": out.id, "usageMetadata": so_far}
        chunks = [
            facts | {"candidates": [{"content": {"role": "model", "parts": [it]}}]} for it in parts or [{"text": ""}]
        ]
        chunks[-1]["candidates"][0]["finishReason"] = "MAX_TOKENS" if out.is_cut_off else "STOP"
        final = {
            "candidatesTokenCount": bill.output,
            "cachedContentTokenCount": bill.read,
            "totalTokenCount": bill.total,
        }
        chunks[-1]["usageMetadata"] = so_far | final
        return chunks

    def whole(self, out):
        *_, last = chunks = self._chunks(out)
        last["candidates"][0]["content"]["parts"] = [it["candidates"][0]["content"]["parts"][0] for it in chunks]
        return last

    def stream(self, out):
        return plain_events(self._chunks(out))


def api_at(path):
    if "chat/completions" in path:
        return Chat()
    if "/responses" in path:
        return Responses()
    return Gemini() if "/models/" in path else Anthropic()
