"""Rollout files, references between them, the index, locks and blobs. All blocking I/O."""
