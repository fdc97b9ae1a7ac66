"""`threadfork search`."""
