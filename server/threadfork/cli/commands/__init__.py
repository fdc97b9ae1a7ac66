"""The subcommands. A file holds the one that it is named for, and its close kin: see `main.py`."""
