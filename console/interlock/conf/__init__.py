"""What is read from the environment and from a project's files. No Django."""
