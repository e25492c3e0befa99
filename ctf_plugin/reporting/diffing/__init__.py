"""What changed between two runs: comparison.py finds it, and text.py says it."""
