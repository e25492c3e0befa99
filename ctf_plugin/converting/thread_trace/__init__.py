"""Thread traces: what the waves of a kernel did, instruction by instruction.

A format fills a model.DecodedThreadTrace, from raw data through decoding, and events writes it.
"""
