"""All that knows LangGraph. `drive.py` runs one attempt, and is the place to start reading."""
