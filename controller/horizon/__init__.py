"""An approved horizon: its state machine, gates, commits, closure and recovery."""
