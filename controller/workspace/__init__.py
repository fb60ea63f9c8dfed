"""A working copy with its containers."""
