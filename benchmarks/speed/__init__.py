"""`make bench`: Interlock beside Aegra and in-process LangGraph, and its own targets."""
