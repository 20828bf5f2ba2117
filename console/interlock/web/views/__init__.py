"""One module for each page. A view parses, calls one function of its subject, and renders."""
