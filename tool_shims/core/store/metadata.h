/* The `metadata` file. It is only ever replaced whole, by one that declares more. */
#pragma once
#include "core/store/calls.h"
#include "core/store/trace.h"

bool ctf_metadata_create(struct ctf_trace *trace, const struct ctf_trace_settings *settings);

/* Declares the events of the probes that have any, and gives them their ids. If another process has
 * declared the same set, its ids are used and `is_new` is false. Hold the folder's lock. */
bool ctf_metadata_declare(struct ctf_trace *trace, const struct ctf_api *api, struct ctf_probe *probes, size_t count,
                          bool *is_new);
