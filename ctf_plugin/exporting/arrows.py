"""An arrow from each call to each kernel or copy that the model says it launched."""

import itertools
from dataclasses import dataclass

from ctf_plugin.exporting.tracks import Arrow
from ctf_plugin.reading.keeping import KeptReading


@dataclass(slots=True)
class _Bundle:
    arrows: list[Arrow]
    arrived: int = 0
    has_left: bool = False


class Arrows:
    """Either end may be met first. A call's arrows are forgotten when all their ends have been."""

    def __init__(self, timeline: KeptReading) -> None:
        self._timeline = timeline
        self._bundles: dict[int, _Bundle] = {}
        self._ids = itertools.count(1)

    def leaving(self, call_id: int) -> list[Arrow]:
        bundle = self._bundle(call_id)
        bundle.has_left = True
        self._forget_if_done(call_id, bundle)
        return bundle.arrows

    def arriving(self, call_id: int) -> Arrow:
        bundle = self._bundle(call_id)
        bundle.arrived += 1
        self._forget_if_done(call_id, bundle)
        return bundle.arrows[bundle.arrived - 1]

    def _bundle(self, call_id: int) -> _Bundle:
        if call_id not in self._bundles:
            _, count = self._timeline.work_of(call_id) or ("", 0)
            self._bundles[call_id] = _Bundle([Arrow(next(self._ids)) for _ in range(count)])
        return self._bundles[call_id]

    def _forget_if_done(self, call_id: int, bundle: _Bundle) -> None:
        if bundle.has_left and bundle.arrived == len(bundle.arrows):
            del self._bundles[call_id]
