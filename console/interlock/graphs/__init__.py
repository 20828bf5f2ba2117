"""All that knows LangGraph. Each private name used here is pinned by a test."""
