"""LangGraph's Agent Server API under /langgraph, on the same functions as the pages and our API."""
