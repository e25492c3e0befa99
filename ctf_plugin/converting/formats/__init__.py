"""One module for each kind of file. Each has `read(source)`, which yields records."""
