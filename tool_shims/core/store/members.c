#include "core/store/members.h"

#include <errno.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

#include "core/base/identity.h"
#include "core/store/losses.h"
#include "core/store/ring.h"

static bool claim(struct ctf_member *member, enum ctf_member_state from) {
    return atomic_compare_exchange_strong(&member->state, &from, CTF_MEMBER_CLAIMED);
}

static uint32_t place_of(struct ctf_trace *trace, const struct ctf_member *member) {
    return (uint32_t)(member - ctf_first_member(trace)) + 1;
}

static struct ctf_member *claim_place(struct ctf_trace *trace) {
    for (uint32_t index = 0; index < trace->member_capacity; index++) {
        if (!claim(ctf_first_member(trace) + index, CTF_MEMBER_FREE)) continue;
        uint32_t count = trace->member_count;
        while (count <= index && !atomic_compare_exchange_weak(&trace->member_count, &count, index + 1)) continue;
        return ctf_first_member(trace) + index;
    }
    return NULL;
}

struct ctf_member *ctf_join(const struct ctf_origin *origin) {
    struct ctf_trace *trace = origin->trace;
    struct ctf_member *member = claim_place(trace);
    /* Processes may come and go faster than the launcher looks. */
    if (!member) ctf_settle_the_gone(trace, NULL, NULL);
    if (!member) member = claim_place(trace);
    ctf_own_member = member ? place_of(trace, member) : 0;
    if (!member) {
        static struct ctf_member unseen;
        ctf_trace_notify(trace, "over %u processes are traced at once: what the others leave unwritten is not counted",
                         trace->member_capacity);
        member = &unseen;
    }
    memset(&member->pid, 0, sizeof *member - offsetof(struct ctf_member, pid));
    member->pid = origin->pid;
    member->parent_pid = (uint32_t)getppid();
    member->rank = origin->rank;
    member->shares_pids = ctf_pid_namespace() == trace->pid_namespace;
    member->last_alive = ctf_trace_time(trace);
    ctf_init_shared_mutex(&member->lives);
    member->state = CTF_MEMBER_IN_USE;
    return member;
}

void ctf_watch_this_thread(struct ctf_member *member) {
    member->is_watched = pthread_mutex_trylock(&member->lives) == 0;
}

static enum ctf_loss_unit unit_of(enum ctf_stream_type type, enum ctf_work work) {
    if (work == CTF_WORK_OTHER) return ctf_stream_names[type].loss_unit;
    return work == CTF_WORK_COPY ? CTF_LOSS_UNIT_COPIES : CTF_LOSS_UNIT_KERNELS;
}

static uint64_t take(_Atomic int64_t *count) {
    int64_t taken = atomic_exchange(count, 0);
    return taken > 0 ? (uint64_t)taken : 0;
}

void ctf_settle(struct ctf_trace *trace, struct ctf_member *member) {
    for (enum ctf_stream_type type = 0; type < CTF_STREAM_TYPES; type++) {
        for (enum ctf_work work = 0; work < CTF_WORK_KINDS; work++) {
            uint64_t awaited = take(&member->streams[type].awaited[work]);
            uint64_t since = member->streams[type].awaited_since[work];
            struct ctf_loss_report loss = {.pid = member->pid,
                                           .type = type,
                                           .reason = CTF_LOSS_REASON_NEVER_COMPLETED,
                                           .unit = unit_of(type, work),
                                           .events =
                                               awaited * CTF_EVENTS_PER_SPAN + take(&member->streams[type].held[work]),
                                           .is_lower_bound = work == CTF_WORK_REPLAY,
                                           .first_time = awaited && since ? since : member->last_alive,
                                           .last_time = member->last_alive};
            /* Such a kernel is in the trace as a kernel event, or is counted as one that was lost. */
            bool is_twin = type == CTF_HIP_ACTIVITY && loss.unit == CTF_LOSS_UNIT_KERNELS &&
                           member->attached >> CTF_KERNEL_EVENTS & 1;
            if (!is_twin) ctf_count_loss(trace, &loss);
        }
    }
}

static bool is_gone(const struct ctf_trace *trace, const struct ctf_member *member) {
    if (member->is_watched) return !ctf_is_held(&member->lives);
    return member->shares_pids && ctf_pid_namespace() == trace->pid_namespace && kill((pid_t)member->pid, 0) &&
           errno == ESRCH;
}

uint32_t ctf_settle_the_gone(struct ctf_trace *trace, bool (*on_vanished)(const struct ctf_member *, void *),
                             void *data) {
    uint32_t living = 0;
    for (struct ctf_member *member = ctf_first_member(trace), *end = member + trace->member_count; member < end;
         member++) {
        if (member->state != CTF_MEMBER_IN_USE) continue;
        if (!is_gone(trace, member)) {
            living++;
            continue;
        }
        if (!claim(member, CTF_MEMBER_IN_USE)) continue;
        /* The place may have passed to another process since we looked. */
        bool is_settled =
            is_gone(trace, member) && (member->has_said_its_end || !on_vanished || on_vanished(member, data));
        if (is_settled) ctf_settle(trace, member);
        if (is_settled && trace->has_private_buffers) ctf_lose_unsaved(trace, place_of(trace, member));
        if (is_settled && ctf_is_ring(trace))
            ctf_ring_release(trace, place_of(trace, member), member->last_alive, !member->has_said_its_end);
        member->state = is_settled ? CTF_MEMBER_FREE : CTF_MEMBER_IN_USE;
    }
    return living;
}
