// Pairs GPU operations, ties each to its launch, and follows when each GPU is busy.
#include <string.h>

#include "fields.h"
#include "timeline.h"

// The `operation` enumeration of barectf_config/trace.yaml.
enum { OP_DISPATCH, OP_COPY };

static void read_hip_op(struct timeline *timeline, const struct event *event, struct record *record) {
    const int64_t op = INTEGER(event, op);
    record->value = INTEGER(event, bytes);
    if (op == OP_DISPATCH) {
        record->kind = KERNEL;
        record->name = KERNEL_NAME(timeline, event);
    } else {
        record->kind = op == OP_COPY ? COPY : BARRIER;
        record->name = NAME(timeline, event, kind);
    }
}

static void read_hsa_op(struct timeline *timeline, const struct event *event, struct record *record) {
    const int64_t destination = INTEGER(event, dst_agent_id);
    record->kind = COPY;
    record->name = NAME(timeline, event, kind);
    record->value = INTEGER(event, bytes);
    record->agent_id = destination >= 0 ? destination : INTEGER(event, src_agent_id);
}

static void read_kernel_event(struct timeline *timeline, const struct event *event, struct record *record) {
    record->kind = KERNEL;
    record->name = KERNEL_NAME(timeline, event);
    record->id = INTEGER(event, dispatch_id);
    record->thread_id = INTEGER(event, thread_id);
#define TAKE(name) record->name = INTEGER(event, name);
    KERNEL_SHAPE(TAKE)
#undef TAKE
    const uint64_t submitted = (uint64_t)INTEGER(event, submit_time);
    if (submitted) {
        record->launch_time = (int64_t)((uint64_t)event->time - event->stream->cycles + submitted);
    }
}

static void link_to_launch(struct timeline *timeline, struct record *record) {
    const struct launch *call = launches_find(&timeline->calls, (struct key){record->process, record->correlation_id});
    if (call) {
        record->launch_time = call->time;
        record->thread_id = call->thread_id;
        record->ranges = call->ranges;
        record->name = record->name || record->kind != KERNEL ? record->name : call->kernel_name;
    } else if (record->launch_time != NO_TIME) {
        struct process *process = timeline->processes.items[record->process];
        const struct thread *thread = thread_of(timeline, process, record->thread_id);
        record->ranges = range_set_path_at(&process->started, record->launch_time) << 32 |
                         range_set_path_at(&thread->pushed, record->launch_time);
    }
}

// The GPU that an operation keeps busy, or NULL. Ranks that share a folder can share a GPU.
static struct gpu *gpu_of(struct timeline *timeline, const struct half *half) {
    if (half->side != BEGIN_HALF || half->record.kind == BARRIER || half->record.agent_id < 0 ||
        !(timeline->domains & BIT(half->record.domain))) {
        return NULL;
    }
    const struct key key = {half->stream->folder, half->record.agent_id};
    const size_t known = map_get(&timeline->gpu_numbers, key);
    if (known != NOWHERE) {
        return &timeline->gpus.items[known];
    }
    map_put(&timeline->gpu_numbers, key, timeline->gpus.count);
    struct gpu *gpu = APPEND(timeline->gpus);
    gpu->covered_until = NO_TIME;
    return gpu;
}

// Accounts for the GPU's time up to `until`.
static void cover(struct timeline *timeline, struct gpu *gpu, const struct record *operation, enum kind kind,
                  int64_t until) {
    if (gpu->covered_until != NO_TIME && gpu->covered_until < until) {
        struct record period = *operation;
        period.kind = kind;
        period.begin = gpu->covered_until;
        period.end = until;
        period.value = gpu->last_ranges;
        emit(timeline, &period);
    }
    gpu->covered_until = until > gpu->covered_until ? until : gpu->covered_until;
}

static void read_begin(struct timeline *timeline, const struct event *event, struct half *half) {
    struct record *record = &half->record;
    record->begin = event->time;
    record->agent_id = INTEGER(event, agent_id);
    record->queue_id = INTEGER(event, queue_id);
    record->correlation_id = INTEGER(event, correlation_id);
    if (record->domain == HIP_ACTIVITY) {
        read_hip_op(timeline, event, record);
    } else if (record->domain == HSA_ACTIVITY) {
        read_hsa_op(timeline, event, record);
    } else {
        read_kernel_event(timeline, event, record);
    }
    link_to_launch(timeline, record);
    if (record->domain == KERNEL_EVENTS && event->process->domains & BIT(COUNTERS)) {
        struct launch *dispatch = launches_add(&timeline->dispatches, (struct key){record->process, record->id});
        dispatch->kernel_name = record->name;
        dispatch->ranges = record->ranges;
    }
    twins_begin(timeline, half);
    struct gpu *gpu = gpu_of(timeline, half);
    if (gpu && gpu->running++ == 0) {
        cover(timeline, gpu, record, IDLE, record->begin);
    }
}

void finish_operation(struct timeline *timeline, struct half *half) {
    struct record *record = &half->record;
    if (record->launch_time == NO_TIME) {
        link_to_launch(timeline, record);  // A GPU's clock can put the begin before the call.
    }
    struct gpu *gpu = gpu_of(timeline, half);
    if (gpu) {
        cover(timeline, gpu, record, BUSY, record->end);
        gpu->running--;
        gpu->last_ranges = record->ranges;
    }
    if (!twins_end(timeline, half)) {
        emit(timeline, record);
    }
}

void read_operation(struct timeline *timeline, const struct event *event) {
    const int side = event->type->role == OPERATION_BEGIN ? BEGIN_HALF : END_HALF;
    const int64_t id = event->stream->domain == KERNEL_EVENTS ? INTEGER(event, dispatch_id) : INTEGER(event, op_id);
    // A begin and its end share a file, and ids are unique there even after an exec.
    const struct key key = {(uint64_t)(event->stream - timeline->source->streams.items), id};
    struct half *half = halves_meet(&timeline->halves, key, side);
    const bool is_first = (int)half->side == side;
    if (is_first) {
        half->record = new_record(event, KERNEL);
        half->stream = event->stream;
    }
    if (side == BEGIN_HALF) {
        read_begin(timeline, event, half);
    } else {
        half->record.end = event->time;
    }
    if (!is_first) {
        finish_operation(timeline, half);
        halves_release(&timeline->halves, half);
    }
}

void read_counter(struct timeline *timeline, const struct event *event) {
    struct record record = new_record(event, COUNTER);
    record.name = NAME(timeline, event, name);
    record.agent_id = INTEGER(event, agent_id);
    record.queue_id = INTEGER(event, queue_id);
    record.id = INTEGER(event, dispatch_id);
    const bt_field *value = event_field(event, FIELD_value);
    if (field_is_real(value)) {
        const double real = field_real(value);
        memcpy(&record.value, &real, sizeof real);
        record.value_type = REAL_VALUE;
    } else {
        record.value = field_integer(value);
        record.value_type = INTEGER_VALUE;
    }
    const struct launch *dispatch = launches_find(&timeline->dispatches, (struct key){record.process, record.id});
    if (dispatch) {
        record.kernel_name = dispatch->kernel_name;
        record.ranges = dispatch->ranges;
    }
    emit(timeline, &record);
}
