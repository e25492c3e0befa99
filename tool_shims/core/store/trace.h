/* A trace folder, and what one run has written to it.
 *
 * The structure lives in memory that the launcher shares with every process of the program, so its
 * counts survive a kill and need no disk space.
 */
#pragma once
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "ctf_schema.h"

enum { CTF_MAX_NOTICES = 64, CTF_NOTICE_SIZE = 768, CTF_MAX_TALLIES = 1 << 18 };

/* Counts that have one writer at a time, on a cache line of their own. */
struct ctf_tally {
    _Alignas(64) _Atomic uint64_t written;
    _Atomic uint64_t waiting; /* events that are lost if the process ends now */
    _Atomic uint32_t pid;     /* 0 once `waiting` has been counted as lost */
    uint32_t stream_type;
};

struct ctf_trace {
    char path[PATH_MAX];
    char marker[32]; /* a file that only this folder has */
    uint32_t owner;
    int32_t rank;
    bool has_launcher, is_live;
    uint64_t start_time, max_size;
    pthread_mutex_t folder_lock;
    _Atomic uint64_t size, next_id, attached, backends;
    _Atomic uint64_t lost[CTF_LOSS_REASON_COUNT], first_loss_time, losses_on_disk;
    struct {
        _Atomic uint64_t hash;
        _Atomic bool ready;
        char text[CTF_NOTICE_SIZE];
    } notices[CTF_MAX_NOTICES];
    _Atomic uint32_t tally_count;
    struct ctf_tally tallies[CTF_MAX_TALLIES];
};

/* ctf_plugin/core/library.py mirrors this. */
struct ctf_trace_settings {
    const char *directory, *name;
    const char *job; /* Runs that give the same one share a folder. May be null. */
    const char *env; /* further entries, in TSDL */
    const char *hostname;
    uint64_t max_size;
    /* Zero means this machine's clock, and the other two are then measured. */
    uint64_t clock_frequency, clock_offset_ns, start_time;
    int32_t rank;      /* A folder takes each rank once. */
    bool has_launcher; /* someone else prints the notices */
};

/* Makes the folder and its fixed files. Returns null and sets errno on failure. Other processes join
 * through the descriptor that is put in `shared_fd`. */
struct ctf_trace *ctf_trace_create(const struct ctf_trace_settings *settings, int *shared_fd);
struct ctf_trace *ctf_trace_join(const char *shared_path);
void ctf_trace_free(struct ctf_trace *trace);
const char *ctf_trace_path(const struct ctf_trace *trace);

struct ctf_tally *ctf_trace_new_tally(struct ctf_trace *trace, enum ctf_stream_type type, uint32_t pid);
void ctf_trace_lose(struct ctf_trace *trace, enum ctf_loss_reason reason, uint64_t events);
/* Counts as lost what `pid` had not written, and likewise for every process that is gone. */
void ctf_trace_settle(struct ctf_trace *trace, uint32_t pid);

/* Tells the user, once per run. It goes through the launcher, as the program may have closed stderr. */
__attribute__((format(printf, 2, 3))) void ctf_trace_notify(struct ctf_trace *trace, const char *format, ...);

const char *ctf_trace_notice(const struct ctf_trace *trace, uint32_t index);
uint64_t ctf_trace_written(const struct ctf_trace *trace, enum ctf_stream_type type);
uint64_t ctf_trace_lost(const struct ctf_trace *trace, enum ctf_loss_reason reason);
uint64_t ctf_trace_attached(const struct ctf_trace *trace); /* a bit per stream type */
uint64_t ctf_trace_backends(const struct ctf_trace *trace); /* a bit per `enum ctf_backend` */
const char *ctf_stream_type_name(enum ctf_stream_type type);
const char *ctf_loss_reason_name(enum ctf_loss_reason reason);
