/* Guards the files that a trace's processes, and the launchers of its other ranks, all write to. */
#pragma once
#include "core/store/trace.h"

/* Returns what to pass to unlock, or -1 with errno set. It never waits long. */
int ctf_folder_lock(struct ctf_trace *trace);
void ctf_folder_unlock(struct ctf_trace *trace, int lock);
