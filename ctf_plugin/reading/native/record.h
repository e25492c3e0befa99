// What the reader hands to Python, in arrays that numpy takes as they are.
#pragma once

#include <stddef.h>
#include <stdint.h>

// library.py has the same list.
enum kind {
    CALL,
    KERNEL,
    COPY,
    BARRIER,
    RANGE,
    MARK,
    COUNTER,
    BUSY,          // GPU time that no earlier BUSY covers, with the operation that ended it.
    IDLE,          // A gap on a GPU, with the operation that ended it. `value` is `ranges` of the one before.
    PROCESS,       // A new process: `id` is its folder, `thread_id` its pid and `value` its rank.
    PROCESS_NAME,
    LOSS,          // `value` events, for the reason in `name`.
    STRAY_END,     // An end that has no begin.
    KIND_COUNT,
};

// DOMAINS of folders.py. Streams of any other kind have OTHER_DOMAIN.
enum domain { ROCTX, HIP_API, HSA_API, KFD_API, KERNEL_EVENTS, HIP_ACTIVITY, HSA_ACTIVITY, COUNTERS, OTHER_DOMAIN };

enum value_type { NO_VALUE, INTEGER_VALUE, REAL_VALUE };

#define NO_TIME INT64_MIN

// Fields of kernel_event_begin that a record takes over as they are.
#define KERNEL_SHAPE(FIELD)                                                                              \
    FIELD(grid_x) FIELD(grid_y) FIELD(grid_z) FIELD(workgroup_x) FIELD(workgroup_y) FIELD(workgroup_z) \
    FIELD(lds_bytes) FIELD(scratch_bytes) FIELD(vgpr_count) FIELD(sgpr_count)

// Texts are numbers in the reader's table of names, in which 0 is "". ranges.h explains `ranges`.
// `order` is its place in its batch.
// `id` is a dispatch's or a range's, and `value` is a result, a size or a counter's value.
#define RECORD_FIELDS(FIELD)                                                                            \
    FIELD(kind) FIELD(order) FIELD(domain) FIELD(process) FIELD(name) FIELD(begin) FIELD(end) FIELD(finished)       \
    FIELD(ranges) FIELD(thread_id) FIELD(correlation_id) FIELD(depth) FIELD(agent_id) FIELD(queue_id)  \
    FIELD(launch_time) FIELD(id) FIELD(value) FIELD(value_type) FIELD(result_name) FIELD(kernel_name) \
    KERNEL_SHAPE(FIELD)

struct record {
#define DECLARE(name) int64_t name;
    RECORD_FIELDS(DECLARE)
#undef DECLARE
};

// In a batch, only a kernel's record goes on to the shape.
static inline size_t record_size(int64_t kind) {
    return kind == KERNEL ? sizeof(struct record) : offsetof(struct record, grid_x);
}
