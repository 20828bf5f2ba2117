"""Every read. One made for a person takes that person, and returns only what they may see."""
