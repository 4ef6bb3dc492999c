"""The commands. Each module imports only click until its command runs, so that --help is quick."""
