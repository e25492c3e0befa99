"""Headers and YAML in, C out: `headers` finds, `parser` and one module per API model, `render` writes."""
