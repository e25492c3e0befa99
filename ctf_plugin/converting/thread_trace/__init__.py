"""Thread traces: what the waves of a kernel did, instruction by instruction.

ui_folder and decoding each build a model.ThreadTrace, and events writes it.
"""
