#include "runtime/hip/overdue.h"

#include "runtime/agents.h"
#include "runtime/hip/arrivals.h"
#include "runtime/hip/signals.h"

/* Most programs synchronise sooner, and then nothing is done here. */
static const uint64_t GRACE = 250 * CTF_MILLISECOND;
/* The holder of the lock may be a thread that a signal handler has interrupted in order to exit. */
static const uint64_t LOCK_PATIENCE = 20 * CTF_MILLISECOND;
/* How much is done before the program's threads get the lock again. */
enum { BATCH = 32, PARTS_PER_TURN = 256 };

/* Work that was submitted before this has no more grace, because the process is ending. */
static uint64_t finishing_since;

struct turn {
    struct hip_arrival arrivals[BATCH];
    size_t count, parts_seen;
};

static bool is_full(const struct turn *turn) { return turn->count + 2 > BATCH || turn->parts_seen >= PARTS_PER_TURN; }

static struct hip_arrival *new_arrival(struct turn *turn) {
    turn->arrivals[turn->count] = (struct hip_arrival){0};
    return &turn->arrivals[turn->count++];
}

static struct hip_arrival *describe(struct turn *turn, struct hip_work *work, const struct hip_part *part,
                                    bool is_copy) {
    struct hip_arrival *arrival = new_arrival(turn);
    uint32_t agent_id = (uint32_t)agent_id_of(part->agent);
    *arrival = (struct hip_arrival){.operation = {.agent_id = agent_id,
                                                  .queue_id = hip_stream_number(work, part, agent_id),
                                                  .correlation_id = work->id,
                                                  .op = is_copy ? CTF_OPERATION_COPY : CTF_OPERATION_DISPATCH},
                                    .begin = part->times.start,
                                    .end = part->times.end,
                                    .submit_time = work->time,
                                    .is_new = true};
    if (!is_copy) {
        arrival->operation.kind = CTF_OPERATION_KIND_KERNELEXECUTION;
        bool is_named = work->kernel_name && *work->kernel_name;
        arrival->operation.kernel_name = is_named ? work->kernel_name : hip_part_kernel_name(part);
    } else if (part->type == HIP_PART_TRANSFER) {
        arrival->operation.kind = part->direction;
        arrival->operation.bytes = part->bytes;
    }
    work->written++;
    return arrival;
}

/* One command, which is written once all its parts have finished. The barriers around it are no parts of it. Where
 * there are several of both, it is not known which part is whose. */
static void examine_call(struct turn *turn, struct hip_work *work) {
    if (work->is_in_call || work->awaited != 1) return;
    const struct hip_part *last = NULL;
    struct hsa_times times = {UINT64_MAX, 0};
    uint64_t bytes = 0;
    for (struct hip_part *part = work->parts; part < work->parts + work->part_count; part++) {
        turn->parts_seen++;
        hip_part_read(part);
        if (part->type == HIP_PART_OTHER) continue;
        if ((last && work->commands > 1) || !hip_part_poll(work, part)) return;
        if (part->times.start < times.start) times.start = part->times.start;
        if (part->times.end > times.end) times.end = part->times.end;
        if (part->type == HIP_PART_TRANSFER) bytes += part->bytes;
        last = part;
    }
    if (!last) return;
    struct hip_arrival *arrival = describe(turn, work, last, work->type == CTF_WORK_COPY);
    arrival->begin = times.start;
    arrival->end = times.end;
    arrival->operation.bytes = work->bytes ? work->bytes : bytes;
    if (work->kind != CTF_OPERATION_KIND_OTHER) arrival->operation.kind = work->kind;
    arrival->counts[work->type] = work->awaited;
    work->awaited = 0;
}

/* From here on, a loss is told as so many kernels and copies, and not as "at least one". */
static void expect_each_part(struct turn *turn, struct hip_work *work) {
    uint64_t counts[CTF_WORK_KINDS] = {0};
    for (struct hip_part *part = work->parts; part < work->parts + work->part_count; part++) {
        if (part->state != HIP_PART_AWAITED) continue;
        hip_part_read(part);
        counts[CTF_WORK_KERNEL] += part->type == HIP_PART_KERNEL;
        counts[CTF_WORK_COPY] += part->type == HIP_PART_TRANSFER;
    }
    for (enum ctf_work type = 0; type < CTF_WORK_KINDS; type++)
        if (counts[type]) ctf_expect_work(CTF_HIP_ACTIVITY, type, counts[type]);
    work->expects_parts = true;
    new_arrival(turn)->counts[CTF_WORK_REPLAY] = work->awaited;
    work->awaited = 0;
}

/* Goes on from `*index`, and returns whether it reached the end. */
static bool examine_replay(struct turn *turn, struct hip_work *work, uint32_t *index) {
    if (!work->is_in_call && !work->expects_parts && work->part_count) expect_each_part(turn, work);
    for (; *index < work->part_count && work->awaited_parts; ++*index) {
        if (is_full(turn)) return false;
        struct hip_part *part = &work->parts[*index];
        if (part->state != HIP_PART_AWAITED) continue;
        turn->parts_seen++;
        if (part->type != HIP_PART_OTHER && !hip_part_poll(work, part)) continue;
        hip_part_read(part);
        if (part->type == HIP_PART_OTHER) {
            hip_work_settle_part(work, part, NULL);
            continue;
        }
        hip_work_settle_part(work, part, describe(turn, work, part, part->type == HIP_PART_TRANSFER)->counts);
        part->state = HIP_PART_WRITTEN;
    }
    return true;
}

/* Needs the lock. Returns whether there is more. */
static bool take_turn(struct turn *turn, struct hip_ledger *ledger, uint64_t submitted_before) {
    struct hip_work *cursor = &ledger->cursor;
    if (!cursor->is_listed) {
        *cursor = (struct hip_work){.is_listed = true};
        TAILQ_INSERT_HEAD(&ledger->unfinished, cursor, link);
    }
    for (struct hip_work *work; (work = TAILQ_NEXT(cursor, link)) && work->time < submitted_before;) {
        if (is_full(turn)) return true;
        turn->parts_seen++;
        if (cursor->id != work->id) cursor->next_part = 0;
        cursor->id = work->id;
        if (work->type != CTF_WORK_REPLAY) examine_call(turn, work);
        else if (!examine_replay(turn, work, &cursor->next_part)) return true;
        TAILQ_REMOVE(&ledger->unfinished, cursor, link);
        TAILQ_INSERT_AFTER(&ledger->unfinished, work, cursor, link);
        hip_work_retire(work);
    }
    TAILQ_REMOVE(&ledger->unfinished, cursor, link);
    ledger->has_unfinished = !TAILQ_EMPTY(&ledger->unfinished);
    return cursor->is_listed = false;
}

static void write_overdue(void) {
    uint64_t now = ctf_system_time();
    uint64_t submitted_before = finishing_since > now - GRACE ? finishing_since : now - GRACE;
    for (struct hip_ledger *ledger = hip_ledgers; ledger; ledger = ledger->next) {
        for (bool has_more = ledger->has_unfinished; has_more && ctf_lock_within(&ledger->lock, LOCK_PATIENCE);) {
            struct turn turn;
            turn.count = turn.parts_seen = 0;
            has_more = take_turn(&turn, ledger, submitted_before);
            hip_ledger_unlock(ledger);
            for (size_t i = 0; i < turn.count; i++) hip_arrival_write(&turn.arrivals[i]);
        }
    }
}

static void end_grace(void) { finishing_since = ctf_system_time() + CTF_MILLISECOND; }

void hip_overdue_start(void) {
    ctf_before_each_flush(write_overdue);
    ctf_before_finishing(end_grace);
}
