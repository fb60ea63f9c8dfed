"""The command line, planning, and the state machine that takes a horizon to its end."""
