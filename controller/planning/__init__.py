"""From a request to a validated proposal. Nothing here writes to the project."""
