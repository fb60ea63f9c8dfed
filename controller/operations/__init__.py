"""What each command does, with no terminal. `wiring.py` puts a run together."""
