"""The processes below a worker: warm parent, warden and executor. None of them loads Django."""
