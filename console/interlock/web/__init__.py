"""The pages, and the websocket that keeps them current."""
