#include "operations.h"

#include <string.h>

#include "timeline.h"

// The `operation` enumeration of barectf_config/trace.yaml.
enum { OP_DISPATCH, OP_COPY };

static const uint64_t LONGEST_FROM_ZERO = UINT64_C(100000000000);

// HIP copies, fills and sets up its heap with kernels of its own.
static const char RUNTIME_PREFIX[] = "__amd_rocclr_";

static void read_kernel_name(const struct event *event, struct record *kernel) {
    kernel->table = KERNELS;
    kernel->name = OPTIONAL_NAME(event, kernel_name);
    const char *name = event->names->strings.items[kernel->name];
    kernel->internal = name[0] == '_' && strncmp(name, RUNTIME_PREFIX, strlen(RUNTIME_PREFIX)) == 0;
}

static void read_hip_op(const struct event *event, struct record *record) {
    const int64_t op = INTEGER(event, op);
    record->stream_id = record->queue_id;
    if (op == OP_DISPATCH) {
        read_kernel_name(event, record);
    } else {
        record->table = op == OP_COPY ? COPIES : BARRIERS;
        record->name = NAME(event, kind);
        record->bytes = INTEGER(event, bytes);
    }
}

static void read_hsa_op(const struct event *event, struct record *record) {
    const int64_t destination = INTEGER(event, dst_agent_id);
    record->table = COPIES;
    record->name = NAME(event, kind);
    record->bytes = INTEGER(event, bytes);
    record->agent_id = destination >= 0 ? destination : INTEGER(event, src_agent_id);
}

static void read_kernel_event(const struct event *event, struct record *record) {
    read_kernel_name(event, record);
    record->dispatch_id = INTEGER(event, dispatch_id);
    record->thread_id = INTEGER(event, thread_id);
#define TAKE(name, type) record->name = INTEGER(event, name);
    KERNEL_SHAPE(TAKE)
#undef TAKE
    const uint64_t submitted = (uint64_t)INTEGER(event, submit_time);
    if (submitted) {
        record->launch_time = (int64_t)((uint64_t)event->time - event->stream->cycles + submitted);
        record->launch_return = record->launch_time;
    }
}

static void read_memory_op(const struct timeline *timeline, const struct event *event, struct record *record) {
    record->table = MEMORY_OPS;
    record->name = NAME(event, operation);
    record->bytes = INTEGER(event, bytes);
    record->address = INTEGER(event, location);
    const struct launch *call = joining_launch_of(timeline, record);
    record->ranges = call ? call->ranges : 0;
}

static void read_begin(struct timeline *timeline, const struct event *event, struct half *half) {
    struct record *record = &half->record;
    record->begin = event->time;
    record->agent_id = INTEGER(event, agent_id);
    record->queue_id = INTEGER(event, queue_id);
    record->correlation_id = INTEGER(event, correlation_id);
    if (half->subject == MEMORY_OP) {
        read_memory_op(timeline, event, record);
        return;
    }
    if (half->subject == HIP_OPERATION) {
        read_hip_op(event, record);
    } else if (half->subject == HSA_COPY) {
        read_hsa_op(event, record);
    } else {
        read_kernel_event(event, record);
    }
    joining_join(timeline, record);
    record->activity = gpus_activity_of(timeline, record);
    if (half->subject == KERNEL_EVENT && event->process->subjects & BIT(COUNTER)) {
        struct launch *dispatch =
            launches_add(&timeline->dispatches, (struct key){record->process, record->dispatch_id});
        dispatch->work_name = record->name;
        dispatch->ranges = record->ranges;
    }
    twins_begin(timeline, half);
    if (!twins_likely_repeats(event->process, half)) {
        gpus_begin(timeline, half);
    }
}

void operations_finish(struct timeline *timeline, struct half *half) {
    struct record *record = &half->record;
    if (record->end < record->begin && record->timing == SOUND) {
        record->timing = REVERSED;
    }
    if (half->subject == MEMORY_OP) {
        timeline_emit(timeline, record);
        return;
    }
    if (!record->call_id && record->correlation_id) {
        joining_join(timeline, record); // A GPU's clock can put the begin before the call.
    }
    const bool repeats = twins_end(timeline, half);
    if (!repeats && twins_likely_repeats(timeline->processes.all.items[record->process], half)) {
        gpus_begin(timeline, half); // Late, so only what no other work has covered by now counts.
    }
    gpus_end(timeline, half);
    if (!repeats) {
        joining_emit(timeline, record);
    }
}

void operations_read(struct timeline *timeline, const struct event *event) {
    const enum subject subject = event->type->subject;
    const enum side side = event->type->is_end ? END_HALF : BEGIN_HALF;
    const int64_t id = subject == KERNEL_EVENT ? INTEGER(event, dispatch_id) : INTEGER(event, op_id);
    // A begin and its end share a file, and ids are unique there even after an exec.
    const struct key key = {event->decoded->stream_number, id};
    struct half *half = halves_meet(&timeline->halves, key, side);
    const bool is_first = half->side == side;
    if (is_first) {
        event_start_record(event, KERNELS, &half->record);
        half->subject = subject;
        half->stream = event->stream;
    }
    // If the second of its two times is 0, both are.
    if (clocks_outside_run(&timeline->clocks, event->stream) || (!is_first && !event->stream->cycles)) {
        half->record.timing = OUTSIDE_RUN;
    }
    // A converted trace may not say when its run began. Work that began at 0 did not last for minutes.
    const uint64_t cycles = event->stream->cycles;
    if (!is_first && side == END_HALF && cycles > LONGEST_FROM_ZERO &&
        (uint64_t)event->time - (uint64_t)half->record.begin == cycles) {
        half->record.timing = OUTSIDE_RUN;
    }
    if (side == BEGIN_HALF) {
        read_begin(timeline, event, half);
    } else {
        half->record.end = event->time;
    }
    if (!is_first) {
        operations_finish(timeline, half);
        halves_release(&timeline->halves, half);
    }
}

void operations_read_counter(struct timeline *timeline, const struct event *event) {
    struct record record;
    event_start_record(event, COUNTERS, &record);
    record.name = NAME(event, name);
    record.agent_id = INTEGER(event, agent_id);
    record.queue_id = INTEGER(event, queue_id);
    record.dispatch_id = INTEGER(event, dispatch_id);
    record.is_real = event_kind(event, FIELD_value) == REAL;
    record.integer_value = INTEGER(event, value);
    record.real_value = event_real(event, FIELD_value);
    const struct launch *dispatch =
        launches_find(&timeline->dispatches, (struct key){record.process, record.dispatch_id});
    if (dispatch) {
        record.kernel_name = dispatch->work_name;
        record.ranges = dispatch->ranges;
    }
    timeline_emit(timeline, &record);
}
