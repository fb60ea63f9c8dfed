"""The engine: fresh containers that see one layout, and their clean-up."""
