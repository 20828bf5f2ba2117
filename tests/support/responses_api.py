"""OpenAI's Responses API, as one more format of the server in `providers.py`."""

import json
import uuid

from tests.support.providers import FORMATS, INPUT_TOKENS, OUTPUT_TOKENS, Refused, halves


class Responses:
    path = "/v1/responses"

    def opening(self, request):
        content = next(item for item in request["input"] if item.get("role") == "user")["content"]
        return content if isinstance(content, str) else content[0]["text"]

    def check(self, request):
        if "include_usage" in request.get("stream_options", {}):
            raise Refused(400, "Unknown parameter: 'stream_options.include_usage'.")
        asked = [item["call_id"] for item in self._items(request, "function_call")]
        answered = [item["call_id"] for item in self._items(request, "function_call_output")]
        for id in asked:
            if id not in answered:
                raise Refused(400, f"No tool output found for function call {id}.")
        for id in answered:
            if id not in asked:
                raise Refused(400, f"No tool call found for function call output with id {id}.")
        ids = [item["id"] for item in request["input"] if item.get("id")]
        if len(set(ids)) < len(ids) or len(set(answered)) < len(answered):
            raise Refused(400, "Duplicate item found. Remove duplicate items from your input.")

    def results(self, request):
        outputs = self._items(request, "function_call_output")
        return {item["call_id"]: item["output"] for item in outputs}

    def error(self, refused):
        return FORMATS["openai"].error(refused)

    def whole(self, request, reply):
        status = "incomplete" if reply.cut_off else "completed"
        output = []
        if reply.text:
            text = {"type": "output_text", "text": reply.text, "annotations": []}
            output.append(self._item("msg", "message", status, role="assistant", content=[text]))
        for call in reply.calls:
            fields = {"call_id": call.id, "name": call.name, "arguments": call.json}
            output.append(self._item("fc", "function_call", status, **fields))
        return {
            "id": f"resp_{uuid.uuid4().hex}",
            "object": "response",
            "created_at": 1,
            "model": request["model"],
            "status": status,
            "incomplete_details": {"reason": "max_output_tokens"} if reply.cut_off else None,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "text": {"format": {"type": "text"}},
            "usage": self._usage(reply),
        }

    def events(self, request, reply):
        def event(type, **data):
            return f"event: {type}\ndata: {json.dumps({'type': type, **data})}"

        response = self.whole(request, reply)
        begun = response | {"status": "in_progress", "output": [], "usage": None}
        yield event("response.created", response=begun)
        for index, item in enumerate(response["output"]):
            place = {"output_index": index, "item_id": item["id"]}
            empty = {"content": []} if item["type"] == "message" else {"arguments": ""}
            yield event("response.output_item.added", output_index=index, item=item | empty)
            for half in halves(reply.text) if item["type"] == "message" else ():
                yield event("response.output_text.delta", **place, content_index=0, delta=half)
                yield None
            for half in halves(item.get("arguments", "")):
                yield event("response.function_call_arguments.delta", **place, delta=half)
            yield event("response.output_item.done", output_index=index, item=item)
        yield event(f"response.{response['status']}", response=response)

    def _items(self, request, type):
        return [item for item in request["input"] if item.get("type") == type]

    def _item(self, prefix, type, status, **fields):
        return {"id": f"{prefix}_{uuid.uuid4().hex}", "type": type, "status": status, **fields}

    def _usage(self, reply):
        read = INPUT_TOKENS if reply.usage == "all" else 0
        counts = {
            "input_tokens": read,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": OUTPUT_TOKENS,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": read + OUTPUT_TOKENS,
        }
        return None if reply.usage == "none" else counts
