// Pairs the begins and ends of HIP, HSA and KFD calls.
#include "fields.h"
#include "json.h"
#include "timeline.h"

static void read_begin(struct timeline *timeline, const struct event *event, struct half *half) {
    struct record *call = &half->record;
    call->begin = event->time;
    call->ranges = open_ranges(event->process, half->thread);
    call->depth = half->thread->open_calls;
    call->kernel_name = event->type->launches ? KERNEL_NAME(timeline, event) : 0;
    half->thread->open_calls += half->side == BEGIN_HALF;
    if (event->type->launches && call->correlation_id) {
        struct launch *launch = launches_add(&timeline->calls, (struct key){call->process, call->correlation_id});
        launch->time = call->begin;
        launch->ranges = call->ranges;
        launch->kernel_name = call->kernel_name;
        launch->bytes = (uint64_t)INTEGER(event, sizeBytes);
        launch->has_size_argument = launch->bytes != 0;
        launch->thread_id = (uint32_t)call->thread_id;
    }
}

// libbabeltrace2 searches all of an enumeration's labels, and nearly every call repeats the last result.
static int64_t result_name(struct timeline *timeline, const struct event *event, int64_t result) {
    struct event_type *type = event->type;
    if (!type->latest_result.known || type->latest_result.value != result) {
        type->latest_result.known = true;
        type->latest_result.value = result;
        type->latest_result.name = NAME(timeline, event, result);
    }
    return type->latest_result.name;
}

static void read_end(struct timeline *timeline, const struct event *event, struct record *call) {
    call->end = event->time;
    if (event->type->fields[FIELD_result].present) {
        call->value_type = INTEGER_VALUE;
        call->value = INTEGER(event, result);
        call->result_name = result_name(timeline, event, call->value);
    }
}

void finish_call(struct timeline *timeline, struct half *half) {
    half->thread->open_calls -= half->side == BEGIN_HALF;
    if (emit(timeline, &half->record) && timeline->with_arguments) {
        json_add(&timeline->arguments, "{");
        json_add(&timeline->arguments, half->arguments.length ? half->arguments.bytes : "");
        json_close(&timeline->arguments, "},");
    }
}

void read_call(struct timeline *timeline, const struct event *event) {
    const int side = event->type->role == CALL_BEGIN ? BEGIN_HALF : END_HALF;
    const int64_t thread_id = INTEGER(event, thread_id);
    const int64_t correlation_id = INTEGER(event, correlation_id);
    struct thread *thread = thread_of(timeline, event->process, thread_id);
    // An operation's key has no name in it, so the two cannot meet.
    const struct key key = {(uint64_t)(event->type->function + 1) << 32 | (uint64_t)thread->number, correlation_id};
    struct half *half = halves_meet(&timeline->halves, key, side);
    const bool is_first = (int)half->side == side;
    if (is_first) {
        half->record = new_record(event, CALL);
        half->record.name = event->type->function;
        half->record.thread_id = thread_id;
        half->record.correlation_id = correlation_id;
        half->thread = thread;
        half->stream = NULL;
    }
    if (side == BEGIN_HALF) {
        read_begin(timeline, event, half);
    } else {
        read_end(timeline, event, &half->record);
    }
    if (timeline->with_arguments) {
        json_add_members(&half->arguments, event_scope(event->stream->event, PAYLOAD));
    }
    if (!is_first) {
        finish_call(timeline, half);
        halves_release(&timeline->halves, half);
    }
}
