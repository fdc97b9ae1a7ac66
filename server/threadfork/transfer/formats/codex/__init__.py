"""Codex's rollouts, of every age."""
