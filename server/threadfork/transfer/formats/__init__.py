"""One module or package for each format that is imported or exported."""
