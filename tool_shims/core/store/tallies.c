#include "core/store/tallies.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "core/base/clock.h"
#include "core/store/files.h"
#include "core/store/losses.h"
#include "core/store/members.h"

_Atomic uint32_t ctf_own_member;

struct ctf_tally *ctf_first_tally(struct ctf_trace *trace) {
    return (struct ctf_tally *)(ctf_first_member(trace) + trace->member_capacity);
}

struct ctf_tally *ctf_end_of_tallies(struct ctf_trace *trace) {
    uint32_t count = trace->tally_count;
    return ctf_first_tally(trace) + (count < trace->tally_capacity ? count : trace->tally_capacity);
}

/* One that is still pinned would be unpinned for its next file. */
static struct ctf_tally *claim_free_tally(struct ctf_trace *trace) {
    for (struct ctf_tally *tally = ctf_first_tally(trace), *end = ctf_end_of_tallies(trace); tally < end; tally++) {
        enum ctf_file_state gone = CTF_FILE_GONE;
        if (tally->state == gone && tally->pins == tally->unpins &&
            atomic_compare_exchange_strong(&tally->state, &gone, CTF_FILE_CLAIMED))
            return tally;
    }
    return NULL;
}

struct ctf_tally *ctf_new_tally(struct ctf_trace *trace, enum ctf_stream_type type, uint32_t pid) {
    struct ctf_tally *tally = ctf_is_ring(trace) ? claim_free_tally(trace) : NULL;
    uint32_t index = tally ? 0 : trace->tally_count++;
    if (index >= trace->tally_capacity) {
        static struct ctf_tally unseen;
        ctf_trace_notify(trace, "over %u streams were opened: the closing line leaves out the rest",
                         trace->tally_capacity);
        return &unseen;
    }
    if (!tally) tally = ctf_first_tally(trace) + index;
    tally->stream_type = type;
    tally->pid = pid;
    tally->member = ctf_own_member;
    tally->is_among_the_last = tally->rotates = false;
    tally->state = CTF_FILE_OPEN;
    return tally;
}

void ctf_name_file(const struct ctf_tally *tally, char name[CTF_STREAM_NAME_SIZE]) {
    const struct ctf_stream_names *names = &ctf_stream_names[tally->stream_type];
    if (names->thread_id_in_file_name)
        (void)snprintf(name, CTF_STREAM_NAME_SIZE, "%u_%s_%u_%u", tally->pid, names->stream, tally->thread_id,
                       tally->number);
    else (void)snprintf(name, CTF_STREAM_NAME_SIZE, "%u_%s_%u", tally->pid, names->stream, tally->number);
}

static void lose(struct ctf_trace *trace, const struct ctf_tally *tally, enum ctf_loss_reason reason, uint64_t events,
                 bool is_lower_bound) {
    ctf_count_loss(trace, &(struct ctf_loss_report){.pid = tally->pid,
                                                    .type = tally->stream_type,
                                                    .reason = reason,
                                                    .unit = ctf_stream_names[tally->stream_type].loss_unit,
                                                    .events = events,
                                                    .is_lower_bound = is_lower_bound,
                                                    .first_time = tally->first_time,
                                                    .last_time = ctf_trace_time(trace)});
}

void ctf_lose_file(struct ctf_trace *trace, struct ctf_tally *tally, uint64_t size_found) {
    if (!atomic_exchange(&tally->size, 0)) return;
    ctf_trace_notify(trace, "a file in %s was deleted or cut while the program ran; its events are counted as lost",
                     trace->path);
    /* Of a file that was cut, only a reader can tell how much is left. */
    lose(trace, tally, CTF_LOSS_REASON_FILE_REMOVED, size_found ? 1 : atomic_exchange(&tally->written, 0), size_found);
}

void ctf_verify_files(struct ctf_trace *trace) {
    /* A ring's lock keeps its files from ageing out meanwhile. */
    if (!ctf_folder_exists(trace) || !ctf_lock_within(&trace->ring.lock, CTF_SECOND)) return;
    for (struct ctf_tally *tally = ctf_first_tally(trace), *end = ctf_end_of_tallies(trace); tally < end; tally++) {
        uint64_t size = tally->size;
        if (!size) continue;
        char name[CTF_STREAM_NAME_SIZE];
        char path[PATH_MAX];
        ctf_name_file(tally, name);
        struct stat file = {0};
        bool is_known = ctf_file_path(trace, name, path) && (stat(path, &file) == 0 || errno == ENOENT);
        if (is_known && (uint64_t)file.st_size < size) ctf_lose_file(trace, tally, (uint64_t)file.st_size);
    }
    pthread_mutex_unlock(&trace->ring.lock);
}

void ctf_lose_unsaved(struct ctf_trace *trace, uint32_t member) {
    for (struct ctf_tally *tally = ctf_first_tally(trace), *end = ctf_end_of_tallies(trace); tally < end; tally++) {
        uint64_t since = tally->member == member ? atomic_exchange(&tally->unsaved_since, 0) : 0;
        if (since)
            lose(trace, tally, CTF_LOSS_REASON_WRITE_FAILED, atomic_exchange(&tally->written, since - 1) - (since - 1),
                 false);
    }
}

uint64_t ctf_trace_written(struct ctf_trace *trace, enum ctf_stream_type type) {
    uint64_t events = 0;
    for (const struct ctf_tally *tally = ctf_first_tally(trace), *end = ctf_end_of_tallies(trace); tally < end; tally++)
        if (tally->stream_type == type) events += tally->written;
    return events;
}
