/* HIP reads a command's stream when it reports the command, which its handler does some time after the work has ended.
 *
 * From 7.1 or so, a stream that has been synchronised is destroyed without waiting for that handler. Untraced, nothing
 * is reported and nothing goes wrong. So before anything that destroys a stream, its commands are reported.
 */
#pragma once
#include "runtime/hip/calls.h"

void hip_teardown_find_functions(void);

/* `stream` may be null if it is not known. */
void hip_teardown_stream(struct hip_thread *state, void *stream);
void hip_teardown_others(void);

/* For the calling thread's default streams, which go with it. Call it once HIP has made them. */
void hip_teardown_watch_thread(struct hip_thread *state);
