"""The sessions of pi, and those of OpenClaw, which has the same entries."""
