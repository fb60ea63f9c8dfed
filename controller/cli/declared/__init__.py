"""Each command's flags and help. Its work is imported only when it runs, which keeps `--help` quick."""
