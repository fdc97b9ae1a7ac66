"""The sessions of opencode, in its database or in its older folders of JSON files."""
