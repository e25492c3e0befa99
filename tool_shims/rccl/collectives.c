#include "rccl/collectives.h"

#include <stdlib.h>

#include "rccl/communicators.h"

enum { REDUCES = 1, HAS_ROOT = 2, HAS_PEER = 4, COUNTS_VARY = 8 };

static const struct operation {
    const char *name;
    int traits;
} OPERATIONS[RCCL_FUNCTIONS] = {
    [RCCL_ncclAllReduce] = {"AllReduce", REDUCES},
    [RCCL_ncclAllReduceWithBias] = {"AllReduce", REDUCES},
    [RCCL_ncclAllGather] = {"AllGather", 0},
    [RCCL_ncclReduceScatter] = {"ReduceScatter", REDUCES},
    [RCCL_ncclBroadcast] = {"Broadcast", HAS_ROOT},
    [RCCL_ncclBcast] = {"Broadcast", HAS_ROOT},
    [RCCL_ncclReduce] = {"Reduce", REDUCES | HAS_ROOT},
    [RCCL_ncclGather] = {"Gather", HAS_ROOT},
    [RCCL_ncclScatter] = {"Scatter", HAS_ROOT},
    [RCCL_ncclAllToAll] = {"AllToAll", 0},
    [RCCL_ncclAlltoAll] = {"AllToAll", 0},
    [RCCL_ncclAllToAllv] = {"AllToAllv", COUNTS_VARY},
    [RCCL_ncclAlltoAllv] = {"AllToAllv", COUNTS_VARY},
    [RCCL_ncclSend] = {"Send", HAS_PEER},
    [RCCL_ncclRecv] = {"Recv", HAS_PEER},
};

/* In the order of ncclDataType_t and ncclRedOp_t. The last of each stands for any other value. */
static const struct data_type {
    const char *name;
    uint64_t size;
} DATA_TYPES[] = {
    {"int8", 1},       {"uint8", 1},      {"int32", 4},   {"uint32", 4},  {"int64", 8},
    {"uint64", 8},     {"float16", 2},    {"float32", 4}, {"float64", 8}, {"bfloat16", 2},
    {"float8e4m3", 1}, {"float8e5m2", 1}, {"unknown", 0},
};
static const char *const REDUCTIONS[] = {"sum", "prod", "max", "min", "avg", "custom"};

#define LISTED(table, index) \
    (table)[(uint32_t)(index) < sizeof(table) / sizeof *(table) ? (size_t)(index) : sizeof(table) / sizeof *(table) - 1]

/* RCCL launches nothing until the outermost group ends. */
static CTF_THREAD_LOCAL struct {
    int depth;
    uint64_t *waiting;
    size_t count, capacity;
} group;

CTF_AFTER_FORK(leave_group) { group.count = 0; }

static uint64_t count_of(const struct rccl_call *call, const struct communicator *communicator) {
    uintptr_t counts = call->arguments.sendcounts;
    uint64_t total = call->arguments.count;
    if (counts && ctf_is_readable(counts, communicator->members * sizeof total))
        for (uint32_t i = 0; i < communicator->members; i++) total += ((const uint64_t *)counts)[i];
    return total;
}

static uint64_t hash_text(uint64_t hash, const char *text) {
    for (; *text; text++) hash = rccl_hash(hash, (uint8_t)*text);
    return hash;
}

/* Of everything on which the ranks must agree. */
static uint32_t extend_history(uint32_t history, const struct ctf_collective_begin *event, bool counts_vary) {
    uint64_t hash = hash_text(hash_text(hash_text(history, event->operation), event->data_type), event->reduction);
    return (uint32_t)rccl_hash(rccl_hash(hash, counts_vary ? 0 : event->count), (uint64_t)event->peer);
}

static void take_number(struct rccl_call *call, struct communicator *communicator, struct ctf_collective_begin *event) {
    int traits = OPERATIONS[call->function].traits;
    if (traits & HAS_PEER) {
        event->sequence = communicator_count_transfer(communicator, event->peer, call->function == RCCL_ncclSend, 1);
        return;
    }
    call->earlier_history = communicator->history;
    event->sequence = ++communicator->collectives;
    event->history = communicator->history = extend_history(communicator->history, event, traits & COUNTS_VARY);
    communicator_update(call, communicator);
}

/* The other ranks never hear of a call that RCCL refuses. */
static void give_number_back(const struct rccl_call *call) {
    struct communicator communicator = communicator_of(call);
    if (!communicator.id) return;
    if (OPERATIONS[call->function].traits & HAS_PEER) {
        communicator_count_transfer(&communicator, call->arguments.peer, call->function == RCCL_ncclSend, -1);
        return;
    }
    communicator.collectives--;
    communicator.history = call->earlier_history;
    communicator_update(call, &communicator);
}

static void write_begin(struct rccl_call *call, struct ctf_collective_begin *event) {
    event->thread_id = call->thread->id;
    event->collective_id = ctf_new_id(call->thread);
    struct ctf_thread *thread = ctf_start_writing(call->thread, CTF_COLLECTIVES);
    if (thread) {
        struct ctf_stream *stream = &thread->streams[CTF_COLLECTIVES];
        if (ctf_write_collective_begin(&stream->writer, ctf_clock_read(&thread->clock), event)) {
            call->collective_id = event->collective_id;
            ctf_span_began(stream);
        }
        ctf_stop_writing(thread);
    }
    if (!call->collective_id) ctf_lose_end(call->thread, CTF_COLLECTIVES);
}

/* Of the innermost. */
static void write_end(uint64_t collective_id, int result) {
    struct ctf_thread *thread = ctf_thread();
    struct ctf_collective_end event = {thread ? thread->id : 0, collective_id, result};
    if (!thread || !(thread = ctf_start_writing(thread, CTF_COLLECTIVES))) return;
    struct ctf_stream *stream = &thread->streams[CTF_COLLECTIVES], *file = ctf_stream_for_end(stream, NULL);
    ctf_write_collective_end(&file->writer, ctf_clock_read(&thread->clock), &event);
    ctf_span_ended(stream, file);
    ctf_stop_writing(thread);
}

void collectives_enter(struct rccl_call *call) {
    const struct operation *operation = &OPERATIONS[call->function];
    if (!operation->name) return;
    const struct rccl_arguments *arguments = &call->arguments;
    struct communicator communicator = communicator_of(call);
    struct data_type type = LISTED(DATA_TYPES, arguments->datatype);
    uint64_t count = count_of(call, &communicator);
    int32_t root = operation->traits & HAS_ROOT ? arguments->root : -1;
    struct ctf_collective_begin event = {
        .operation = operation->name,
        .communicator = communicator.id,
        .member = communicator.member,
        .members = communicator.members,
        .count = count,
        .data_type = type.name,
        .bytes = count * type.size,
        .reduction = operation->traits & REDUCES ? LISTED(REDUCTIONS, arguments->op) : "-",
        .peer = operation->traits & HAS_PEER ? arguments->peer : root,
        .gpu_stream = arguments->stream,
        .agent_id = communicator.agent_id,
    };
    if (communicator.id) take_number(call, &communicator, &event);
    if (call->thread) write_begin(call, &event);
}

static void wait_for_group(uint64_t collective_id) {
    if (group.count == group.capacity) {
        size_t capacity = 2 * group.capacity + 16;
        uint64_t *larger = realloc(group.waiting, capacity * sizeof *larger);
        if (!larger) {
            ctf_lose(CTF_COLLECTIVES, CTF_LOSS_REASON_NO_MEMORY, 1);
            return;
        }
        group.waiting = larger;
        group.capacity = capacity;
    }
    group.waiting[group.count++] = collective_id;
}

static void end_group(int result) {
    if (!group.depth || --group.depth) return;
    while (group.count) write_end(group.waiting[--group.count], result);
    free(group.waiting);
    group.waiting = NULL;
    group.capacity = 0;
}

void collectives_leave(struct rccl_call *call, int result) {
    if (call->function == RCCL_ncclGroupStart) group.depth++;
    if (call->function == RCCL_ncclGroupEnd || call->function == RCCL_ncclGroupSimulateEnd) end_group(result);
    if (OPERATIONS[call->function].name && !rccl_went_well(result)) give_number_back(call);
    if (!call->collective_id) return;
    if (group.depth && rccl_went_well(result)) wait_for_group(call->collective_id);
    else write_end(call->collective_id, result);
}
