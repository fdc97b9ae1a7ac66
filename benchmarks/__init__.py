"""Times threadfork, and Codex beside it, over stdio. Run `python -m benchmarks --help`."""
