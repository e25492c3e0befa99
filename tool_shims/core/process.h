/* The traced process's connection to the trace. */
#pragma once
#include "core/merger.h"
#include "core/options.h"

/* Bits of `ctf_trace.backends` after the back ends' own. */
enum { CTF_SKIPPED_A_RANK = 1 << 8 };

/* Returns whether `backend` is to record this domain, and if so tells the launcher that it attached. */
bool ctf_attach(enum ctf_stream_type type, enum ctf_backend backend);

bool ctf_is_attached(void);

/* The rest needs a successful attach. */
const struct ctf_origin *ctf_origin(void);

/* Applies --args and the filters to the probes, and declares their events. */
void ctf_enable_probes(const struct ctf_api *api, struct ctf_probe *probes, size_t count);

/* For what arrives late: write one event, or a begin and its end, then call ctf_merger_submit.
 * Returns null if there is no memory. */
struct ctf_writer *ctf_open_record(enum ctf_stream_type type);

/* GPU work that has been launched. An exit waits a little for it, and then counts it as lost. */
void ctf_expect_operation(void);
void ctf_operation_arrived(void);
uint64_t ctf_awaited_operations(void);

uint64_t ctf_submitted_records(void);
void ctf_flush_mergers(bool everything, bool is_last);

/* Tells the user, once per run. This alone may be called before any attach. */
__attribute__((format(printf, 1, 2))) void ctf_notify(const char *format, ...);
