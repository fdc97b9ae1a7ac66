"""Threads on a git remote: the connection, the layout of their commits, and finding secrets."""
