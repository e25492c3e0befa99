// Turns events into records. timeline.c passes each event to calls.c, operations.c or ranges.c.
//
// Memory follows the number of processes, threads, distinct names and spans open at once. It does not
// follow the length of the trace.
#pragma once

#include "ranges.h"
#include "record.h"
#include "schema.h"
#include "source.h"

// A kernel event for which no HIP operation has turned up yet.
struct lone_kernel {
    int64_t dispatch_id;
    int64_t correlation_id;
    int64_t agent_id;
    int64_t begin;
    int64_t end;  // INT64_MAX while it runs.
};

struct process {
    int64_t number;
    int64_t last_time;
    uint64_t domains;  // One bit for each wanted domain of which it has a stream.
    struct thread *latest_thread;
    struct range_set started;
    ARRAY(struct lone_kernel) lone_kernels;
    int64_t open_hip_copies;
    int64_t last_hip_copy_end;
    struct record held_copy;  // A reversed HIP copy, which an HSA copy may yet replace; none if `kind` is 0.
};

struct thread {
    int64_t number;
    int64_t id;
    const struct process *process;
    int64_t open_calls;
    struct range_set pushed;
};

// A begin that waits for its end, or the reverse.
struct half {
    struct record record;
    enum { FREE_HALF, BEGIN_HALF, END_HALF } side;
    struct key key;
    size_t next;  // An earlier half with the same key, or the next free one.
    const struct stream *stream;
    struct thread *thread;
    bool began_in_hip_copy;
    struct text arguments;
};

struct halves {
    ARRAY(struct half) pool;
    size_t first_free;
    struct map by_key;
};

struct launch {
    struct key key;
    uint64_t earlier_in_bucket;
    int64_t time;
    int64_t ranges;
    int64_t kernel_name;
    uint64_t bytes;  // HIP 5 gives a copy no size, so it takes this one: the call's, or its HSA copies'.
    uint32_t thread_id;
    bool has_size_argument;
    bool has_hip_copy;
    bool has_reversed_hip_copy;
    bool has_hsa_copy;
};

// The latest launches. Number n, counted from 1, is in ring[n % size] until a later one takes its place.
// Buckets follow the ids, so that successive launches touch adjacent memory: with `struct map`, cache
// misses here took a tenth of a report.
struct launches {
    struct launch *ring;
    uint64_t *latest_in_bucket;
    uint64_t size;  // A power of two.
    uint64_t count;
};

struct gpu {
    int64_t running;
    int64_t covered_until;  // NO_TIME before its first operation.
    int64_t last_ranges;
};

struct timeline {
    struct source *source;
    uint64_t kinds;
    uint64_t domains;
    bool with_arguments;
    ARRAY(int64_t) ranks;  // Empty for all.

    struct schema schema;
    struct names names;
    struct paths paths;
    struct halves halves;
    struct launches calls;       // By correlation id.
    struct launches dispatches;  // By dispatch id, for the counters.
    ARRAY(struct process *) processes;
    ARRAY(struct thread *) threads;
    ARRAY(struct gpu) gpus;
    struct map process_numbers, thread_numbers, gpu_numbers;

    struct text batch[KIND_COUNT];
    int64_t batch_size;
    struct text arguments;  // JSON: one object for each call of the batch.
};

// The event at hand.
struct event {
    const struct stream *stream;
    struct event_type *type;
    struct process *process;
    int64_t time;
};

#define BIT(number) (UINT64_C(1) << (number))
#define INTEGER(event, name) schema_integer((event)->type, (event)->stream->event, FIELD_##name)
#define NAME(timeline, event, name) intern_field(timeline, event_field(event, FIELD_##name))
#define KERNEL_NAME(timeline, event) intern_kernel_name(timeline, event_field(event, FIELD_kernel_name))

// timeline.c
const bt_field *event_field(const struct event *event, enum known_field field);
int64_t intern_field(struct timeline *timeline, const bt_field *field);
int64_t intern_kernel_name(struct timeline *timeline, const bt_field *field);
struct thread *thread_of(struct timeline *timeline, struct process *process, int64_t thread_id);
struct record new_record(const struct event *event, enum kind kind);
bool emit(struct timeline *timeline, struct record *record);  // False if it is not wanted.

// pairing.c
// Takes the other side's half for `key`, or adds one for this side. `side` of the result tells which.
struct half *halves_meet(struct halves *halves, struct key key, int side);
void halves_release(struct halves *halves, struct half *half);
void halves_free(struct halves *halves);
struct launches launches_for(size_t processes);
struct launch *launches_add(struct launches *launches, struct key key);
struct launch *launches_find(const struct launches *launches, struct key key);
void launches_free(struct launches *launches);

// calls.c
void read_call(struct timeline *timeline, const struct event *event);
void finish_call(struct timeline *timeline, struct half *half);

// operations.c
void read_operation(struct timeline *timeline, const struct event *event);
void read_counter(struct timeline *timeline, const struct event *event);
void finish_operation(struct timeline *timeline, struct half *half);

// twins.c
void twins_release_held(struct timeline *timeline, struct process *process);
void twins_begin(struct timeline *timeline, struct half *half);
bool twins_end(struct timeline *timeline, struct half *half);  // True if it repeats another domain's.

// ranges.c
int64_t open_ranges(const struct process *process, const struct thread *thread);
void read_roctx(struct timeline *timeline, const struct event *event);
void abandon_ranges(struct timeline *timeline, const struct process *process, const struct range_set *set);
