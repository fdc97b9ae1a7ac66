"""The user's files: reading, writing, watching and searching them, and finding skills."""
