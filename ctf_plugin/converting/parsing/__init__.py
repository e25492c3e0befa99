"""What input formats are made of: their interface in inputs.py, records, and ways to read files."""
