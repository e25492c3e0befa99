/* The stream that says how many events a run lost.
 *
 * Its space is taken at the start, under a hidden name, because losses are likeliest on a full disk.
 */
#pragma once
#include "core/store/trace.h"

/* Fails with EEXIST if a run of the same rank has used the folder. */
bool ctf_losses_reserve(struct ctf_trace *trace);
/* Brings the file up to date. It costs nothing when there is no new loss. */
void ctf_losses_publish(struct ctf_trace *trace);
