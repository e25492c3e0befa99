/* What was written to each stream file, so that a file that has vanished can be told as lost events. */
#pragma once
#include "core/store/trace.h"

enum { CTF_STREAM_NAME_SIZE = 64 };

/* It has one writer at a time, and a cache line of its own. */
struct ctf_tally {
    _Alignas(64) _Atomic uint64_t written;
    _Atomic uint64_t unsaved_since; /* one more than `written` was when a private buffer was last saved, or 0 */
    _Atomic uint64_t size;          /* 0 for a file that processes share */
    uint64_t first_time;
    uint32_t stream_type, pid, thread_id, number;
};

/* Never null. */
struct ctf_tally *ctf_new_tally(struct ctf_trace *trace, enum ctf_stream_type type, uint32_t pid);
void ctf_name_file(const struct ctf_tally *tally, char name[CTF_STREAM_NAME_SIZE]);

/* Counts a file's events as lost. `size_found` is what is left of it. */
void ctf_lose_file(struct ctf_trace *trace, struct ctf_tally *tally, uint64_t size_found);
/* Does so for every file that is gone or has shrunk. */
void ctf_verify_files(struct ctf_trace *trace);
/* Counts as lost what a process that is gone still had in private buffers. */
void ctf_lose_unsaved(struct ctf_trace *trace, uint32_t pid);

uint64_t ctf_trace_written(struct ctf_trace *trace, enum ctf_stream_type type);
