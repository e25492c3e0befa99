"""The launcher: a request from the command line becomes an environment, a supervised run and a summary."""
