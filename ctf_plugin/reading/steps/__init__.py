"""The one definition of a program's steps. docs/report.md explains it."""

from ctf_plugin.reading.steps.finder import StepFinder, Steps, steps_of

__all__ = ["StepFinder", "Steps", "steps_of"]
