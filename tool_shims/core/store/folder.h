/* Makes a trace's folder, and guards the files in it that processes share. */
#pragma once
#include "core/store/trace.h"

/* The folder appears whole, under the first name that is free or belongs to the same job. */
bool ctf_folder_create(struct ctf_trace *trace, const struct ctf_trace_settings *settings);

bool ctf_folder_exists(const struct ctf_trace *trace);

/* Returns what to pass to unlock, or -1 with errno set. It never waits long. */
int ctf_folder_lock(struct ctf_trace *trace);
void ctf_folder_unlock(struct ctf_trace *trace, int lock);
