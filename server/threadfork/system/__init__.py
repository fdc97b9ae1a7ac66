"""What depends on the operating system: durable writes, locks, processes, text files and git."""
