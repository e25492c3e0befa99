/* The core's one thread. It flushes, follows the recording window, and finishes the trace at exit. */
#pragma once
#include "core/store/stream.h"

bool ctf_housekeeping_start(const struct ctf_origin *origin);

/* `collect` is called before every flush, to hand over what a front end or its profiler still holds. */
void ctf_before_each_flush(void (*collect)(void));

/* `wait` is called before the flush at an exit or exec, for a profiler that cannot be made to hand over. */
void ctf_before_finishing(void (*wait)(void));

/* Each waits a bounded time while the thread writes out everything. They are safe in a signal handler
 * and in a vfork child. */
void ctf_before_exit(void);
void ctf_before_exec(void);

/* Starts a detached thread that takes none of the program's signals. */
bool ctf_start_thread(void *(*run)(void *), const char *name);
