"""What `threadfork doctor` checks and mends. Blocking."""
