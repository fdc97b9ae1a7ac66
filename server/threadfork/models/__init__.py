"""Model APIs, one file each, behind the `Model` protocol."""
