"""The command line. Each command reads its flags, calls `api`, and hands the result to a view.

It imports its view only when it runs, and `api` loads each name on first use, so that `--help` is quick.
"""
