/* Threads of ours in the program. They take none of its signals, and never keep it alive. */
#pragma once
#include <stdbool.h>

#include "core/base/compiler.h"

extern CTF_THREAD_LOCAL bool ctf_is_own_thread;

/* Starts a detached thread, or sets errno. */
bool ctf_start_thread(void *(*run)(void *), const char *name);

/* Whether the main thread has left by pthread_exit, so that the process is to end with the program's last thread. */
bool ctf_main_thread_has_left(void);
/* Then: true too if /proc cannot tell, in which case `is_known` is false. */
bool ctf_only_our_threads_are_left(bool *is_known);
/* Does what the C library would have done when the program's last thread ended. */
_Noreturn void ctf_exit_for_the_program(void);
