"""What --stacks recorded: the frames that a `stack_id` stands for, and which of them are the user's own."""

from ctf_plugin.reading.stacks.frames import Frame, source_json, stack_lines
from ctf_plugin.reading.stacks.lookup import Stacks

__all__ = ["Frame", "Stacks", "source_json", "stack_lines"]
