"""Interlock puts people in control of LangGraph agents. Every submodule is internal."""
