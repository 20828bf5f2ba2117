"""What the pages and both APIs share in a web process."""
