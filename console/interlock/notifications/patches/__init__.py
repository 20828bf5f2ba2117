"""What sending notices changes in a library."""
