"""Record and read CTF traces of AMD ROCm programs."""

__version__ = "0.1.0"
FORMAT_VERSION = 1
