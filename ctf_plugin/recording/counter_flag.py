"""`--pmc NAME...`, whose list may run straight into the program."""

import argparse
import itertools
import os
import shutil
from typing import Any


def _is_counter(word: str) -> bool:
    is_program = os.sep in word or shutil.which(word) or shutil.which(word, path=os.curdir)
    return not word.startswith("-") and not is_program


class CounterSet(argparse.Action):
    """Takes all the words up to `--`: with nargs="+", the program's own options would be read as ours."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs, nargs=argparse.REMAINDER, default=[])

    def __call__(
        self, parser: argparse.ArgumentParser, args: argparse.Namespace, words: Any, flag: str | None = None
    ) -> None:
        names = list(itertools.takewhile(_is_counter, words))
        if not names:
            raise argparse.ArgumentError(self, "name at least one counter")
        setattr(args, self.dest, [*getattr(args, self.dest), names])
        _, unknown = parser.parse_known_args(words[len(names) :], args)
        if unknown:
            raise argparse.ArgumentError(None, f"unrecognized arguments: {' '.join(unknown)}")
        # The parse that called us goes on to set `program` to what is left, from `--` on.
        args.program_start = [*args.program_start, *args.program]
