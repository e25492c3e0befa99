#include "runtime/hip/ledger.h"

#include <stdlib.h>

#include "runtime/agents.h"
#include "runtime/hip/copy_arguments.h"
#include "runtime/hip/teardown.h"

enum { FIRST_RELEASE_WITH_DRIVER_NODES = 504, FIRST_RELEASE_WITH_RIGHT_REPLAYS = 700 };
enum { PER_THREAD_STREAM = 2, OUR_FIRST_STREAM_NUMBER = 10000 };

struct hip_ledger hip_ledger = {PTHREAD_MUTEX_INITIALIZER, TAILQ_HEAD_INITIALIZER(hip_ledger.unfinished)};
CTF_MAP(works, struct hip_work *);
CTF_MAP(stream_numbers, uint32_t);
CTF_MAP(ids_by_start, uint64_t);

static uint64_t time_suspended;
static bool matches_by_time;

__attribute__((constructor)) static void start(void) { time_suspended = ctf_time_suspended(); }

CTF_AFTER_FORK(forget_work) {
    pthread_mutex_init(&hip_ledger.lock, NULL);
    TAILQ_INIT(&hip_ledger.unfinished);
}

/* HIP passes some times through a double, which after 104 days no longer holds every nanosecond. */
static uint64_t rounded(uint64_t time) { return (uint64_t)(double)time; }

/* ---- submission ---- */

static uint64_t stream_of(const struct hip_frame *frame, const struct ctf_thread *thread) {
    size_t offset = hip.functions[frame->id].offsets.stream;
    /* A copy with no such argument is on the null stream. */
    if (!offset && (!frame->call.probe->function || hip_launches(frame->id))) return 0;
    uint64_t handle = offset ? CTF_LOAD(uint64_t, frame->call.arguments, offset) : 0;
    /* Handles are aligned addresses. */
    return handle == PER_THREAD_STREAM ? (uint64_t)thread->id << 2 | PER_THREAD_STREAM : handle | 1;
}

static struct hip_work *new_work(const struct hip_frame *frame) {
    struct hip_work *work = malloc(sizeof *work);
    if (!work) return NULL;
    const struct ctf_thread *thread = ctf_current_thread;
    *work = (struct hip_work){.id = frame->call.correlation_id,
                              .time = frame->is_recorded ? thread->clock.last : ctf_system_time(),
                              .stream = stream_of(frame, thread),
                              .kernel_name = frame->call.kernel_name,
                              .type = CTF_WORK_KERNEL,
                              .part_capacity = 1,
                              .is_in_call = true,
                              .is_listed = true,
                              .parts = &work->first_part};
    if (hip.functions[frame->id].role == HIP_LAUNCHES_SEVERAL) work->type = CTF_WORK_REPLAY;
    if (!hip_launches(frame->id)) {
        work->type = CTF_WORK_COPY;
        work->kind = hip_copy_kind(frame);
        work->bytes = hip_copy_bytes(frame);
    }
    return work;
}

void hip_work_announce(struct hip_frame *frame, bool may_be_marker) {
    /* HIP asks about one dispatch several times. */
    if (frame->work && frame->work->type != CTF_WORK_COPY) return;
    hip_teardown_watch_thread(ctf_current_thread->hip_frames);
    struct hip_work *work = frame->work ? frame->work : new_work(frame);
    hip_ledger_lock();
    if (!frame->work && work && works_put(work->id, work) != CTF_MAP_NO_MEMORY) {
        TAILQ_INSERT_TAIL(&hip_ledger.unfinished, work, link);
        frame->work = work;
    }
    if (frame->work) work->commands++;
    if (frame->work && !(may_be_marker && work->awaited)) {
        work->awaited++;
        ctf_expect_work(CTF_HIP_ACTIVITY, work->type, 1);
    }
    hip_ledger_unlock();
    /* With no memory, HIP's record is still written if it comes. */
    if (!frame->work) free(work);
}

void hip_work_submitted(struct hip_work *work) {
    hip_ledger_lock();
    work->is_in_call = false;
    if (matches_by_time && !work->part_count) {
        /* The processor did it, and its record will not be recognised. */
        ctf_work_arrived(CTF_HIP_ACTIVITY, work->type, work->awaited);
        work->awaited = 0;
    }
    hip_work_retire(work);
    hip_ledger_unlock();
}

/* ---- the ledger ---- */

struct hip_work *hip_work_find(uint64_t id) {
    struct hip_work *work = NULL;
    works_get(id, &work);
    return work;
}

struct hip_part *hip_work_add_part(struct hip_work *work) {
    if (work->part_count == work->part_capacity) {
        struct hip_part *parts = calloc(4 * (size_t)work->part_capacity, sizeof *parts);
        if (!parts) return NULL;
        memcpy(parts, work->parts, work->part_count * sizeof *parts);
        if (work->parts != &work->first_part) free(work->parts);
        work->parts = parts;
        work->part_capacity *= 4;
    }
    work->awaited_parts += work->type == CTF_WORK_REPLAY;
    return &work->parts[work->part_count++];
}

void hip_work_set_times(const struct hip_work *work, struct hip_part *part, struct hsa_times times) {
    part->times = times;
    part->is_timed = true;
    if (matches_by_time) ids_by_start_put(rounded(times.start), work->id);
}

void hip_work_settle_part(struct hip_work *work, struct hip_part *part, uint32_t arrived[CTF_WORK_KINDS]) {
    part->state = HIP_PART_DONE;
    work->awaited_parts--;
    if (!work->expects_parts || part->type == HIP_PART_OTHER) return;
    arrived[part->type == HIP_PART_KERNEL ? CTF_WORK_KERNEL : CTF_WORK_COPY]++;
}

void hip_work_retire(struct hip_work *work) {
    if (work->is_in_call || work->awaited || work->awaited_parts) return;
    if (work->is_listed) TAILQ_REMOVE(&hip_ledger.unfinished, work, link);
    work->is_listed = false;
    if (work->written) return;
    works_take(work->id, NULL);
    for (uint32_t i = 0; matches_by_time && i < work->part_count; i++)
        ids_by_start_take(rounded(work->parts[i].times.start), NULL);
    if (work->parts != &work->first_part) free(work->parts);
    free(work);
}

/* ---- the numbers of streams ---- */

static uint64_t stream_key(uint64_t stream, uint32_t agent_id) { return stream ^ (uint64_t)agent_id << 56; }

/* Only HIP's records tell its number for a stream. One that has had none gets a number of ours, and keeps it. */
uint32_t hip_stream_number(const struct hip_work *work, const struct hip_part *part, uint32_t agent_id) {
    static uint32_t numbers_given;
    uint64_t key = stream_key(work->stream ? work->stream : (uintptr_t)part->queue, agent_id);
    uint32_t number = 0;
    if (stream_numbers_get(key, &number)) return number;
    number = OUR_FIRST_STREAM_NUMBER + numbers_given++;
    stream_numbers_put(key, number);
    return number;
}

static void reconcile_stream_number(const struct hip_work *work, struct ctf_hip_op_begin *operation) {
    uint64_t key = stream_key(work->stream, operation->agent_id);
    uint32_t number = 0;
    bool is_known = stream_numbers_get(key, &number);
    if (number >= OUR_FIRST_STREAM_NUMBER) operation->queue_id = number;
    /* A graph's branches run on streams of their own. */
    else if (!is_known || (number != operation->queue_id && work->type != CTF_WORK_REPLAY))
        stream_numbers_put(key, operation->queue_id);
}

/* ---- HIP's records ---- */

/* Records mostly come in the order of the packets. */
static struct hip_part *part_starting_at(struct hip_work *work, uint64_t time) {
    for (uint32_t i = 0; i < work->part_count; i++) {
        uint32_t index = (work->next_part + i) % work->part_count;
        struct hip_part *part = &work->parts[index];
        if (part->state == HIP_PART_DONE || !part->is_timed || rounded(part->times.start) != rounded(time)) continue;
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
static void check_against_packet(struct hip_part *part, struct hip_arrival *arrival) {
    if (hip.release < FIRST_RELEASE_WITH_RIGHT_REPLAYS && arrival->operation.op == CTF_OPERATION_DISPATCH) {
        hip_part_read(part);
        if (part->type == HIP_PART_OTHER) arrival->is_new = false;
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
        check_against_packet(part, arrival);
        accept_parts_from(work, part, arrival);
    } else if (arrival->operation.op == CTF_OPERATION_DISPATCH) {
        /* This HIP has its times from elsewhere. Leave the rest to it, so that nothing is written twice. */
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
    hip_ledger_lock();
    struct hip_work *work = hip_work_find(id);
    if (work) {
        arrival.submit_time = work->time;
        if (work->stream) reconcile_stream_number(work, &arrival.operation);
        if (work->type == CTF_WORK_REPLAY) accept_into_replay(work, &arrival);
        else accept_into_call(work, record->op, &arrival);
        hip_work_retire(work);
    }
    hip_ledger_unlock();
    hip_arrival_write(&arrival);
}

void hip_work_match_by_time(void) { matches_by_time = true; }

uint64_t hip_work_id_by_time(const struct ctf_hip_record *record) {
    uint64_t id = 0;
    hip_ledger_lock();
    ids_by_start_get(rounded(record->begin), &id);
    hip_ledger_unlock();
    return id;
}

/* Where the GPU gave no time, HIP takes one from CLOCK_MONOTONIC, which is behind after a suspend. */
static uint64_t on_our_clock(uint64_t time, uint64_t submit_time) {
    if (CTF_LIKELY(!time_suspended)) return time;
    uint64_t earliest = submit_time ? submit_time : ctf_origin()->trace->start_time;
    return time + CTF_MILLISECOND < earliest && time + time_suspended <= ctf_system_time() + CTF_MILLISECOND
               ? time + time_suspended
               : time;
}

void hip_arrival_write(struct hip_arrival *arrival) {
    if (arrival->is_new)
        ctf_record_hip_operation(&arrival->operation, on_our_clock(arrival->begin, arrival->submit_time),
                                 on_our_clock(arrival->end, arrival->submit_time));
    for (enum ctf_work type = 0; type < CTF_WORK_KINDS; type++)
        if (arrival->counts[type]) ctf_work_arrived(CTF_HIP_ACTIVITY, type, arrival->counts[type]);
}
