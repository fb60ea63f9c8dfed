"""What a model is shown before its first turn, so that the turn is already useful."""
