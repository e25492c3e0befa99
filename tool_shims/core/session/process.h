/* The traced process's connection to the trace. */
#pragma once
#include "core/session/options.h"
#include "core/store/merger.h"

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

/* A replay is a graph's launch whose kernels cannot be counted. It is told as "at least one kernel". */
enum ctf_work { CTF_WORK_KERNEL, CTF_WORK_COPY, CTF_WORK_REPLAY, CTF_WORK_KINDS };

/* GPU work that has been launched, for the stream that will hold it. An exit waits a little for it, and then counts it
 * as lost. Call the second after the record is submitted. */
void ctf_expect_work(enum ctf_stream_type type, enum ctf_work work, uint64_t count);
void ctf_work_arrived(enum ctf_stream_type type, enum ctf_work work, uint64_t count);
uint64_t ctf_awaited_operations(void);

uint64_t ctf_submitted_records(void);
void ctf_flush_mergers(bool everything, bool is_last);

/* Tells the user, once per run. This alone may be called before any attach. */
__attribute__((format(printf, 1, 2))) void ctf_notify(const char *format, ...);
