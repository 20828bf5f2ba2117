"""Payloads for the agent `asking`, which interrupts with whatever it is given."""

ASK_USER = {
    "type": "ask_user",
    "tool_call_id": "call-1",
    "questions": [
        {"question": "What is your <b>name</b>?", "type": "text"},
        {
            "question": "Which colour?",
            "type": "multiple_choice",
            "choices": [{"value": "red"}, {"value": "blue"}],
        },
        {
            "question": "Which toppings?",
            "type": "multi_select",
            "choices": [{"value": "olives"}, {"value": 'ham, "cured"'}, {"value": "figs"}],
        },
        {"question": "Anything else?", "type": "text", "required": False},
    ],
}
ELICITATION = {
    "type": "mcp_elicitation",
    "tool_name": "book_table",
    "requests": [
        {
            "key": "table",
            "mode": "form",
            "message": "How many are you?",
            "requested_schema": {
                "type": "object",
                "properties": {
                    "guests": {"type": "integer", "title": "Guests", "minimum": 1},
                    "area": {"type": "string", "oneOf": [{"const": "out", "title": "Terrace"}]},
                },
                "required": ["guests"],
            },
        },
        {"key": "pay", "mode": "url", "message": "Pay a deposit.", "url": "https://pay.invalid/1"},
    ],
}


def inbox_request(*allowed):
    words = allowed or ("accept", "edit", "respond", "ignore")
    return {
        "action_request": {"action": "send", "args": {"copies": 1}},
        "config": {f"allow_{word}": True for word in words},
    }
