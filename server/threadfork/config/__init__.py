"""The home, `config.toml` and `-c` overrides."""
