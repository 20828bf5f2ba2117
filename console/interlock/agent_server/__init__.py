"""LangGraph's Agent Server API under /langgraph, translated onto the same actions and queries."""
