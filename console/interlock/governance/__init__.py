"""What may run, who decides it, and what became of it. It knows nothing of LangGraph."""
