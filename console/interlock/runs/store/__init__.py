"""LangGraph's store, as people reach it. Agents reach it through their executor."""
