"""Reviews, from opening a card to the answer that resumes its run."""
