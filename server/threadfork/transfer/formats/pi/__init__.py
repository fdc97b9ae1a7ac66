"""The session files of pi and OpenClaw."""
