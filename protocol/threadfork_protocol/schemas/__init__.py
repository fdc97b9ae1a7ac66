"""JSON Schema, TypeScript and Markdown, generated from the table of methods."""
