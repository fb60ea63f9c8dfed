"""Git: the gateway, the user's repository, private copies of it, and landing."""
