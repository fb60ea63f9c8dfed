"""Containers and Git: everything that touches untrusted ground. Knows nothing of models or rows."""
