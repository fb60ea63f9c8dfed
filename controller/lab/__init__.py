"""Trying models side by side under one budget: `compare` and `eval`."""
