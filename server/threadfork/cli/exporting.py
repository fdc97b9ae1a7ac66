"""`threadfork export`."""
