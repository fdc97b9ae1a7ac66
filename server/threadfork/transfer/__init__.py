"""Conversations from other programs and other homes: in by import, and out by export."""
