"""The one model loop that serves planning, rows, review, fixes and consolidation."""
