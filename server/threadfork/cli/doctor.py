"""`threadfork doctor`."""
