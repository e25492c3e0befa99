"""Gives the kernels of graph replays the stacks of the launches that were captured."""

import numpy as np

from ctf_plugin.reading.account import Account
from ctf_plugin.reading.legend import Legend
from ctf_plugin.reading.stacks.lookup import Stacks
from ctf_plugin.reading.tables import Column, Table

_REPLAYS_REMEMBERED = 1 << 12


class Replays:
    """For one folder of one pass. It must be shown every batch in turn."""

    def __init__(self, stacks: Stacks, legend: Legend, account: Account) -> None:
        self._stacks, self._legend = stacks, legend
        (own,) = (each for each in account.folders if each.folder is stacks.folder)
        # Kernels cannot be counted off where some are missing.
        self._has_losses = any(loss.stream in ("hip_activity", "kernel_events") for loss in own.losses)
        self._complete_after = own.complete_after or 0
        self._replay_ids = np.array([stack_id for _, stack_id in stacks.definitions.replays], np.uint32)
        self._positions: dict[int, int | None] = {}  # By call.

    def stack_ids(self, whole: Table, wanted: Table) -> Column:
        """Those of `wanted`, which is part of `whole`: all the kernels of a batch, before any window."""
        rows = np.flatnonzero(np.isin(whole["stack_id"], self._replay_ids) & ~whole["internal"])
        if not len(rows):
            return wanted["stack_id"]
        ids = whole["stack_id"].copy()
        rows = rows[np.argsort(whole["call_id"][rows], kind="stable")]
        for replay in np.split(rows, np.flatnonzero(np.diff(whole["call_id"][rows])) + 1):
            if captured := self._captured(whole, replay):
                ids[replay] = np.where(captured, captured, ids[replay])
        return ids[np.searchsorted(whole["order"], wanted["order"])]

    def _captured(self, kernels: Table, rows: Column) -> list[int]:
        process, stack_id, call, launched = (
            kernels[column].item(rows[0]) for column in ("process", "stack_id", "call_id", "launch_time")
        )
        graph = self._stacks.graph(self._legend.processes[process].pid, stack_id)
        if not graph:
            return []
        start = None if self._has_losses or launched < self._complete_after else 0
        names = [self._legend.names[name] for name in kernels["name"][rows].tolist()]
        captured, self._positions[call] = graph.stacks_of(names, self._positions.pop(call, start))
        if len(self._positions) > _REPLAYS_REMEMBERED:
            del self._positions[next(iter(self._positions))]
        return captured
