"""The command line: flags and help only. Each command's work is imported when it runs, so that start-up is quick."""
