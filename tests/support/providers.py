"""A server on loopback that speaks OpenAI's chat completions and Anthropic's messages.

It says what a test has scripted, and refuses a history that the real one would refuse.
"""

import json
import select
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import takewhile

INPUT_TOKENS, OUTPUT_TOKENS = 1000, 11


class Refused(Exception):
    def __init__(self, status, message):
        self.status, self.message = status, message


@dataclass
class Call:
    name: str
    # A string is sent as it is, so that it can be broken JSON.
    args: dict | str
    id: str = field(default_factory=lambda: f"call_{uuid.uuid4().hex}")

    @property
    def json(self):
        return self.args if isinstance(self.args, str) else json.dumps(self.args)


@dataclass
class Reply:
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    # Stops after the first half of the text, until the script is released.
    stalls: bool = False
    # Ends as it does when `max_tokens` is reached.
    cut_off: bool = False
    # Gateways that imitate a provider report "none", or only the "output".
    usage: str = "all"


def rate_limit():
    return Refused(429, "Rate limit reached. Please try again later.")


@dataclass
class Script:
    """One conversation, known by its first message."""

    opening: str
    replies: list[Reply | Refused]
    knows_stream_options: bool
    requests: list[dict] = field(default_factory=list)
    released: threading.Event = field(default_factory=threading.Event)
    hung_up: threading.Event = field(default_factory=threading.Event)


def halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def blocks(message, type):
    content = message.get("content") or []
    content = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [block for block in content if block["type"] == type]


def text_of(message):
    return "".join(block["text"] for block in blocks(message, "text"))


class _OfMessages:
    def opening(self, request):
        return text_of(next(m for m in request["messages"] if m["role"] == "user"))


class OpenAI(_OfMessages):
    path = "/v1/chat/completions"

    def check(self, request):
        if "stream_options" in request and not request.get("stream"):
            raise Refused(400, "'stream_options' is only allowed when 'stream' is enabled.")
        waiting = []
        for message in [*request["messages"], {"role": "end"}]:
            if message["role"] == "tool":
                if message["tool_call_id"] not in waiting:
                    raise Refused(
                        400,
                        "Messages with role 'tool' must be a response to a preceding message "
                        "with 'tool_calls'.",
                    )
                waiting.remove(message["tool_call_id"])
            elif waiting:
                raise Refused(
                    400,
                    "An assistant message with 'tool_calls' must be followed by tool messages "
                    f"responding to each 'tool_call_id'. These had none: {waiting}",
                )
            else:
                waiting = [call["id"] for call in message.get("tool_calls") or []]

    def results(self, request):
        return {m["tool_call_id"]: text_of(m) for m in request["messages"] if m["role"] == "tool"}

    def error(self, refused):
        code = "rate_limit_exceeded" if refused.status == 429 else None
        type = "requests" if code else "invalid_request_error"
        return {"error": {"message": refused.message, "type": type, "param": None, "code": code}}

    def whole(self, request, reply):
        message = {"role": "assistant", "content": reply.text or None}
        if reply.calls:
            message["tool_calls"] = [self._call(call, call.json) for call in reply.calls]
        choice = {"index": 0, "message": message, "finish_reason": self._reason(reply)}
        head = self._head(request, "chat.completion")
        return head | {"choices": [choice], "usage": self._usage(reply)}

    def events(self, request, reply):
        head = self._head(request, "chat.completion.chunk")

        def chunk(reason=None, **delta):
            choice = {"index": 0, "delta": delta, "finish_reason": reason}
            return f"data: {json.dumps(head | {'choices': [choice]})}"

        yield chunk(role="assistant", content="")
        for half in halves(reply.text):
            yield chunk(content=half)
            yield None
        for index, call in enumerate(reply.calls):
            yield chunk(tool_calls=[{"index": index, **self._call(call, "")}])
            for half in halves(call.json):
                yield chunk(tool_calls=[{"index": index, "function": {"arguments": half}}])
        yield chunk(self._reason(reply))
        if request.get("stream_options", {}).get("include_usage") and self._usage(reply):
            yield f"data: {json.dumps(head | {'choices': [], 'usage': self._usage(reply)})}"
        yield "data: [DONE]"

    def _head(self, request, kind):
        id = f"chatcmpl-{uuid.uuid4().hex}"
        return {"id": id, "object": kind, "created": 1, "model": request["model"]}

    def _call(self, call, arguments):
        function = {"name": call.name, "arguments": arguments}
        return {"id": call.id, "type": "function", "function": function}

    def _reason(self, reply):
        return "length" if reply.cut_off else "tool_calls" if reply.calls else "stop"

    def _usage(self, reply):
        read = INPUT_TOKENS if reply.usage == "all" else 0
        counts = {"prompt_tokens": read, "completion_tokens": OUTPUT_TOKENS}
        return None if reply.usage == "none" else counts | {"total_tokens": read + OUTPUT_TOKENS}


class Anthropic(_OfMessages):
    path = "/v1/messages"

    def check(self, request):
        # Consecutive messages of one role are one turn.
        turns = []
        for message in request["messages"]:
            content = message["content"]
            content = [{"type": "text", "text": content}] if isinstance(content, str) else content
            if not content or any(block.get("text") == "" for block in content):
                raise Refused(400, "Messages and text content blocks must be non-empty.")
            if not turns or turns[-1]["role"] != message["role"]:
                turns.append({"role": message["role"], "content": []})
            turns[-1]["content"] += content
        ids = [block["id"] for turn in turns for block in blocks(turn, "tool_use")]
        if len(ids) != len(set(ids)):
            raise Refused(400, "`tool_use` ids must be unique.")
        waiting = []
        for turn in [*turns, {"content": []}]:
            leading = takewhile(lambda block: block["type"] == "tool_result", turn["content"])
            if missing := set(waiting) - {block["tool_use_id"] for block in leading}:
                raise Refused(
                    400,
                    "`tool_use` ids were found without `tool_result` blocks immediately after: "
                    f"{sorted(missing)}",
                )
            if len(blocks(turn, "tool_result")) != len(waiting):
                raise Refused(
                    400,
                    "Each `tool_result` block must have a `tool_use` block of its own in the "
                    "previous message.",
                )
            waiting = [block["id"] for block in blocks(turn, "tool_use")]

    def results(self, request):
        found = [block for m in request["messages"] for block in blocks(m, "tool_result")]
        return {block["tool_use_id"]: text_of(block) for block in found}

    def error(self, refused):
        type = "rate_limit_error" if refused.status == 429 else "invalid_request_error"
        return {"type": "error", "error": {"type": type, "message": refused.message}}

    def whole(self, request, reply):
        content = [{"type": "text", "text": reply.text}] if reply.text else []
        content += [self._call(call, call.args) for call in reply.calls]
        ending = {"content": content, "stop_reason": self._reason(reply)}
        return self._head(request) | ending | {"usage": self._usage(reply)}

    def events(self, request, reply):
        def event(type, **data):
            return f"event: {type}\ndata: {json.dumps({'type': type, **data})}"

        usage = self._usage(reply)
        yield event("message_start", message=self._head(request) | {"usage": usage})
        yield event("ping")
        if reply.text:
            yield event("content_block_start", index=0, content_block={"type": "text", "text": ""})
            for half in halves(reply.text):
                delta = {"type": "text_delta", "text": half}
                yield event("content_block_delta", index=0, delta=delta)
                yield None
            yield event("content_block_stop", index=0)
        for index, call in enumerate(reply.calls, start=1 if reply.text else 0):
            yield event("content_block_start", index=index, content_block=self._call(call, {}))
            for half in halves(call.json):
                delta = {"type": "input_json_delta", "partial_json": half}
                yield event("content_block_delta", index=index, delta=delta)
            yield event("content_block_stop", index=index)
        delta = {"stop_reason": self._reason(reply), "stop_sequence": None}
        yield event("message_delta", delta=delta, usage=usage)
        yield event("message_stop")

    def _head(self, request):
        return {
            "id": f"msg_{uuid.uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": request["model"],
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
        }

    def _call(self, call, input):
        return {"type": "tool_use", "id": call.id, "name": call.name, "input": input}

    def _reason(self, reply):
        return "max_tokens" if reply.cut_off else "tool_use" if reply.calls else "end_turn"

    def _usage(self, reply):
        return {
            "input_tokens": INPUT_TOKENS if reply.usage == "all" else 0,
            "output_tokens": 0 if reply.usage == "none" else OUTPUT_TOKENS,
        }


FORMATS = {"openai": OpenAI(), "anthropic": Anthropic()}


class _Handler(BaseHTTPRequestHandler):
    # Connections are kept, so that a client's pool outlives an attempt as it does in real use.
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        [format] = [each for each in self.server.formats if self.path.startswith(each.path)]
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        try:
            format.check(request)
            script = self.server.script_for(format.opening(request))
            script.requests.append(request)
            if "stream_options" in request and not script.knows_stream_options:
                raise Refused(400, "Unrecognized request argument supplied: stream_options")
            reply = script.replies.pop(0) if script.replies else Refused(400, "The script is over.")
            if isinstance(reply, Refused):
                raise reply
        except Refused as refused:
            self._send(refused.status, format.error(refused))
        else:
            if request.get("stream"):
                self._stream(format.events(request, reply), reply, script)
            else:
                self._send(200, format.whole(request, reply))

    def _send(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        if status == 429:
            self.send_header("retry-after-ms", "10")
        self.end_headers()
        self.wfile.write(body)

    def _stream(self, events, reply, script):
        """`None` among the events is a place where the reply may stall."""
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for event in events:
            if event is not None:
                data = f"{event}\n\n".encode()
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            while event is None and reply.stalls and not script.released.is_set():
                # A client sends nothing during a response, so this can only be its close.
                if select.select([self.connection], [], [], 0.02)[0]:
                    script.hung_up.set()
                    self.close_connection = True
                    return
        self.wfile.write(b"0\r\n\r\n")

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


class Providers(ThreadingHTTPServer):
    def __init__(self, formats=FORMATS):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.formats, self._scripts = list(formats.values()), []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def variables(self):
        """Points both clients here, whatever the environment of the tests has."""
        return {
            **dict.fromkeys(["OPENAI_BASE_URL", "OPENAI_API_BASE"], f"{self.url}/v1"),
            **dict.fromkeys(["ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"], self.url),
            **dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY"], "not-a-key"),
            **dict.fromkeys(["NO_PROXY", "no_proxy"], "127.0.0.1"),
            **dict.fromkeys(["LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"], "false"),
        }

    def script(self, *replies, knows_stream_options=True):
        script = Script(f"Conversation {uuid.uuid4()}", list(replies), knows_stream_options)
        self._scripts.append(script)
        return script

    def script_for(self, text):
        for script in self._scripts:
            if text.startswith(script.opening):
                return script
        raise Refused(400, "No script opens with this message.")
