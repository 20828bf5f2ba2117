"""What people say and arrange around a card. None of it changes who may decide."""
