"""The calls and copies that findings point to. It has no table of its own."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from ctf_plugin.reading.tables import Effect
from ctf_plugin.reporting.scope import Excerpt, Scope, origins
from ctf_plugin.reporting.section import Section, Summary
from ctf_plugin.reporting.tally import Statistics, Tally, add_up

PAGEABLE = "pageable"  # A topic beside the effects of calls.

_WATCHED = np.isin(
    np.arange(len(Effect)),
    (Effect.WAITS, Effect.ALLOCATES, Effect.RELEASES, Effect.LOADS_CODE, Effect.INSPECTS_KERNEL),
)


class Clue(NamedTuple):
    topic: Effect | str
    name: str
    source: str | None


class Clues(Section):
    tables = ("calls", "copies")

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self._calls, self._pageable = Tally(), Tally()

    def add(self, excerpt: Excerpt) -> None:
        calls = excerpt["calls"]
        calls = calls.where((_WATCHED[calls["effect"]] | calls["waits"]) & ~calls["internal"])
        topics = np.where(calls["waits"], Effect.WAITS, calls["effect"])
        self._calls.add_spans(calls["name"].astype(np.int64) << 8 | topics, origins(calls), calls)
        copies = excerpt["copies"].where(excerpt["copies"]["is_pageable"])
        self._pageable.add_spans(copies["name"], origins(copies), copies)

    def totals(self) -> Iterator[tuple[Hashable, Statistics]]:
        names = self.legend.names
        for key, origin, statistics in self._calls:
            yield Clue(Effect(key & 0xFF), names[key >> 8], self.scope.line_of(origin)), statistics
        for name, origin, statistics in self._pageable:
            yield Clue(PAGEABLE, names[name], self.scope.line_of(origin)), statistics

    @classmethod
    def by_name(cls, summary: Summary, *topics: Effect | str) -> dict[str, Statistics]:
        """The greatest total first."""
        found = add_up((clue.name, of) for clue, of in summary.totals[cls].items() if clue.topic in topics)
        return dict(sorted(found.items(), key=lambda item: -item[1].total))

    @classmethod
    def source(cls, summary: Summary, *topics: Effect | str) -> str | None:
        """The line that has the most of their time, if the trace has stacks."""
        totals = summary.totals[cls].items()
        lines = add_up((clue.source, of.total) for clue, of in totals if clue.topic in topics and clue.source)
        return max(lines, key=lines.__getitem__, default=None)
