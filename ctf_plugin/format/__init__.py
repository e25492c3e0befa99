"""What a trace can hold, as barectf_config/ declares it."""
