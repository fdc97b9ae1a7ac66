"""Snapshots of the user's files: the private store, comparing, merging and writing them back."""
