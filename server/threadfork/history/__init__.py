"""Records, points and turns: what a reader sees and what a model sees. No I/O."""
