"""Pure rules and shapes: no database, no LangGraph, no I/O."""
