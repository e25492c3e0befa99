/* The two streams of names that all processes of a trace append to. */
#pragma once
#include "core/store/calls.h"
#include "core/store/stream.h"

bool ctf_tables_create(struct ctf_trace *trace);

/* Declares the probes' events and lists their names. If that fails, their calls count as lost. The probes
 * keep `origin`. */
void ctf_tables_add_functions(const struct ctf_origin *origin, const struct ctf_api *api, struct ctf_probe *probes,
                              size_t count);
void ctf_tables_add_process(const struct ctf_origin *origin, const char *name);
void ctf_tables_add_metrics(const struct ctf_origin *origin, const char *const *names, size_t count);
