/* HIP's own records of GPU work, set against what was submitted and what has been written already. */
#include "runtime/agents.h"
#include "runtime/hip/arrivals.h"
#include "runtime/hip/signals.h"

enum { FIRST_RELEASE_WITH_DRIVER_NODES = 504, FIRST_RELEASE_WITH_RIGHT_REPLAYS = 700 };

/* Records mostly come in the order of the packets. One may be of a barrier that overdue.c has already passed over. */
static struct hip_part *part_starting_at(struct hip_work *work, uint64_t time) {
    for (uint32_t i = 0; i < work->part_count; i++) {
        uint32_t index = (work->next_part + i) % work->part_count;
        struct hip_part *part = &work->parts[index];
        bool is_accounted_for = part->state == HIP_PART_DONE && part->type != HIP_PART_OTHER;
        if (is_accounted_for || !part->is_timed || hip_rounded(part->times.start) != hip_rounded(time)) continue;
        work->next_part = index + 1;
        return part;
    }
    return NULL;
}

/* A copy within a graph can have several parts, and only the first starts with its record. */
static void accept_parts_from(struct hip_work *work, struct hip_part *first, struct hip_arrival *arrival) {
    const struct hip_part *end =
        arrival->operation.op == CTF_OPERATION_COPY ? work->parts + work->part_count : first + 1;
    for (struct hip_part *part = first; part < end; part++) {
        if (part != first && (!part->is_timed || part->times.start < arrival->begin || part->times.end > arrival->end))
            break;
        if (part->state == HIP_PART_AWAITED) hip_work_settle_part(work, part, arrival->counts);
        if (part->state != HIP_PART_WRITTEN) continue;
        part->state = HIP_PART_DONE;
        work->written--;
        arrival->is_new = false;
    }
}

static void name_from_packet(struct hip_part *part, struct ctf_hip_op_begin *operation) {
    if (operation->op != CTF_OPERATION_DISPATCH || (operation->kernel_name && *operation->kernel_name)) return;
    hip_part_read(part);
    if (part->type == HIP_PART_KERNEL) operation->kernel_name = hip_part_kernel_name(part);
}

/* HIP 6 can report a replay's closing barrier as one of its kernels. Later names then shift by one, and the last kernel
 * goes unreported. */
static void check_against_packet(struct hip_work *work, struct hip_part *part, struct hip_arrival *arrival) {
    if (hip.release < FIRST_RELEASE_WITH_RIGHT_REPLAYS && arrival->operation.op == CTF_OPERATION_DISPATCH) {
        hip_part_read(part);
        arrival->is_new = part->type != HIP_PART_OTHER;
        work->skipped += !arrival->is_new;
        const char *name = part->type == HIP_PART_KERNEL ? hip_part_kernel_name(part) : NULL;
        if (name) arrival->operation.kernel_name = name;
    }
}

static void accept_into_replay(struct hip_work *work, struct hip_arrival *arrival) {
    if (arrival->operation.op == CTF_OPERATION_BARRIER) return;
    arrival->counts[CTF_WORK_REPLAY] = work->awaited;
    work->awaited = 0;
    struct hip_part *part = part_starting_at(work, arrival->begin);
    if (part) {
        check_against_packet(work, part, arrival);
        accept_parts_from(work, part, arrival);
    } else if (arrival->operation.op == CTF_OPERATION_DISPATCH) {
        /* Either all has been written, or this HIP has its times from elsewhere and the rest is left to it. */
        for (part = work->parts; work->awaited_parts && part < work->parts + work->part_count; part++)
            if (part->state == HIP_PART_AWAITED) hip_work_settle_part(work, part, arrival->counts);
        arrival->is_new = !work->written;
        work->written -= !arrival->is_new;
    }
}

static void accept_into_call(struct hip_work *work, uint32_t hips_operation, struct hip_arrival *arrival) {
    struct ctf_hip_op_begin *operation = &arrival->operation;
    bool is_copy = work->type == CTF_WORK_COPY;
    bool is_the_work = operation->op == (is_copy ? CTF_OPERATION_COPY : CTF_OPERATION_DISPATCH);
    bool is_last = is_copy && hips_operation == HIP_OPERATION_COPY && ++work->reported_commands == work->commands;
    if (is_the_work && work->written) {
        work->written--;
        arrival->is_new = false;
    } else if ((is_the_work || is_last) && work->awaited) {
        work->awaited--;
        arrival->counts[work->type] = 1;
    }
    if (!is_the_work) return;
    if (!operation->kernel_name) operation->kernel_name = work->kernel_name;
    if (work->part_count) name_from_packet(&work->parts[work->part_count - 1], operation);
    if (!is_copy) return;
    /* A fill that is not aligned takes several commands. */
    bool is_whole = work->commands == 1 || (!operation->bytes && work->kind != CTF_OPERATION_KIND_FILLBUFFER);
    if (work->bytes && is_whole) operation->bytes = work->bytes;
    if (work->kind != CTF_OPERATION_KIND_OTHER) operation->kind = work->kind;
}

void hip_work_report(const struct ctf_hip_record *record, uint64_t id, const char *kernel_name) {
    struct hip_arrival arrival = {ctf_describe_hip_operation(record), record->begin, record->end, .is_new = true};
    bool is_node = hip.release >= FIRST_RELEASE_WITH_DRIVER_NODES;
    arrival.operation.agent_id = (uint32_t)(is_node ? agent_id_of_node : agent_id_of_hip_device)(record->device);
    arrival.operation.correlation_id = id;
    arrival.operation.kernel_name = kernel_name;
    struct hip_work *work = hip_ledger_find(id);
    if (work) {
        arrival.submit_time = work->time;
        if (work->stream) hip_reconcile_stream_number(work, &arrival.operation);
        if (work->type == CTF_WORK_REPLAY) accept_into_replay(work, &arrival);
        else accept_into_call(work, record->op, &arrival);
        hip_work_retire(work);
        hip_ledger_unlock(work->ledger);
    }
    hip_arrival_write(&arrival);
}
