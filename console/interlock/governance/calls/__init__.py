"""One tool call: the guard's verdict on it, and the journal of its outcome."""
