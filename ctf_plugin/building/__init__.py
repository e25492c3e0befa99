"""Compiles native code on first use, and caches it by its inputs."""
