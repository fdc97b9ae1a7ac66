"""Forks that have their own files. All of it blocks. Only `provider` is public."""
