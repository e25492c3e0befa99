"""Turns the output of AMD's profilers into traces.

discovery offers each file to formats/, which parse it into records. spool sorts those on disk, processes
decides which belong together, events writes them, and drafts publishes the result.

Imports go one way: from here to formats/, to thread_trace/, to parsing/.
"""
