"""`apply_patch`: edits to files, all or nothing, within the bounds that commands have."""
