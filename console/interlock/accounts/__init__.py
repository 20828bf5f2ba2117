"""People, their tokens and second factors, and who may do what."""
