"""A model at work: its loop and caps, its tools, what it is told, and the providers."""
