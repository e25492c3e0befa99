"""Flags such as `--pmc NAME...`, whose list may run straight into the program."""

import argparse
import itertools
import os
import re
import shutil
from typing import Any


class _WordList(argparse.Action):
    """Takes all the words up to `--`: with nargs="+", the program's own options would be read as ours."""

    item = ""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs, nargs=argparse.REMAINDER)

    def count(self, words: list[str]) -> int:
        """How many of the words that follow the flag are its own."""
        raise NotImplementedError

    def value(self, earlier: Any, words: list[str]) -> Any:
        raise NotImplementedError

    def __call__(
        self, parser: argparse.ArgumentParser, args: argparse.Namespace, words: Any, flag: str | None = None
    ) -> None:
        if not (count := self.count(words)):
            raise argparse.ArgumentError(self, f"name at least one {self.item}")
        setattr(args, self.dest, self.value(getattr(args, self.dest), words[:count]))
        _, unknown = parser.parse_known_args(words[count:], args)
        if unknown:
            raise argparse.ArgumentError(None, f"unrecognized arguments: {' '.join(unknown)}")
        # The parse that called us goes on to set `program` to what is left, from `--` on.
        args.program_start = [*args.program_start, *args.program]


def _is_counter(word: str) -> bool:
    is_program = os.sep in word or shutil.which(word) or shutil.which(word, path=os.curdir)
    return not word.startswith("-") and not is_program


class CounterSet(_WordList):
    item = "counter"

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs, default=[], metavar="NAME...")

    def count(self, words: list[str]) -> int:
        return len(list(itertools.takewhile(_is_counter, words)))

    def value(self, earlier: list[list[str]], words: list[str]) -> list[list[str]]:
        return [*earlier, words]


class LaunchRanges(_WordList):
    item = "launch"

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs, metavar="RANGE...")

    def count(self, words: list[str]) -> int:
        """The first is taken whatever it is, so that a mistake in it is named."""
        further = itertools.takewhile(re.compile(r"\[?\d[][\d, -]*").fullmatch, words[1:])
        return len(words[:1]) + len(list(further))

    def value(self, earlier: str | None, words: list[str]) -> str:
        return " ".join(words)
