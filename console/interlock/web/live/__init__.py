"""The websocket that keeps an open page current."""
