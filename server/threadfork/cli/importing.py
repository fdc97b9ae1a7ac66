"""`threadfork import`."""
