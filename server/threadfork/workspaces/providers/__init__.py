"""The workspace providers: the two that are built in, and the loading of others."""
