"""The tools that edit files: all or nothing, and within the bounds that commands have."""
