"""Turns the output of AMD's profilers into traces.

inputs finds and recognises files, formats/ parses them into records, spool sorts those on disk,
processes decides which belong together, events writes them, and drafts publishes the result.
"""
