#include "calls.h"

#include "json.h"
#include "timeline.h"

enum { RESULT_NOT_TOLD = -1 }; // What the recorder writes where HIP keeps a result to itself.

// The runtime makes calls inside the program's, and on threads of its own.
static bool is_internal(const struct event *event, const struct thread *thread) {
    const int64_t domain = event->stream->domain;
    if (thread->open_calls) {
        return event->domain->is_underlying || thread->outermost_domain == domain;
    }
    const bool serves_another = event->process->call_domains & (BIT(domain) - 1);
    return event->domain->is_underlying && serves_another && !thread->is_the_programs;
}

static void read_begin(struct timeline *timeline, const struct event *event, struct half *half) {
    struct record *call = &half->record;
    struct thread *thread = half->thread;
    call->begin = event->time;
    call->call_id = ++timeline->call_count;
    call->ranges = ranges_around(timeline, thread, NOW);
    call->operators = thread->operators.path;
    call->depth = thread->open_calls;
    call->internal = is_internal(event, thread);
    call->kernel_name = event->type->effect == LAUNCHES_KERNEL ? OPTIONAL_NAME(event, kernel_name) : 0;
    thread->is_the_programs |= !event->domain->is_underlying;
    call->stack_id = INTEGER(event, stack_id);
    if (!thread->open_calls) {
        thread->outermost_domain = call->domain;
        thread->outermost_stack_id = call->stack_id;
    } else if (!call->stack_id) {
        call->stack_id = thread->outermost_stack_id;
    }
    thread->open_calls += half->side == BEGIN_HALF;
    if (event->domain->launches_work) {
        joining_begin_call(timeline, event, half);
    }
    call->effect = event->type->effect;
    call->waits = event->type->waits;
    event->process->pinned.sees_allocations |= call->effect == ALLOCATES;
    if (call->effect && !call->internal && half->side == BEGIN_HALF) {
        half->task = host_task_of(call->effect, half->launch && half->launch->is_pageable);
        host_tasks_change(&event->process->host_tasks, half->task, event->time, 1);
    }
}

static void read_end(const struct event *event, struct record *call) {
    call->end = event->time;
    if (!HAS(event, result)) {
        return;
    }
    const int64_t result = INTEGER(event, result);
    if (result != RESULT_NOT_TOLD || event->domain->is_underlying) {
        call->result = result;
        call->result_name = NAME(event, result);
    }
}

void calls_finish(struct timeline *timeline, struct half *half) {
    half->thread->open_calls -= half->side == BEGIN_HALF;
    if (half->record.end < half->record.begin) {
        half->record.timing = REVERSED;
    }
    if (timeline_emit(timeline, &half->record) && timeline->request->with_arguments) {
        json_add(&timeline->arguments, "{");
        json_add(&timeline->arguments, half->arguments.length ? half->arguments.bytes : "");
        json_close(&timeline->arguments, "},");
    }
}

// As event_start_record, but only a call's columns: clearing the whole record took 1% of a report.
static void start_call(const struct event *event, struct record *call) {
#define CLEAR(name, type) call->name = 0;
    CALL_COLUMNS(CLEAR)
#undef CLEAR
    call->table = CALLS;
    call->domain = (uint8_t)event->stream->domain;
    call->process = event->process->number;
    call->begin = call->end = event->time;
    call->result = ABSENT;
    call->bytes = 0;
}

void calls_read(struct timeline *timeline, const struct event *event) {
    const enum side side = event->type->is_end ? END_HALF : BEGIN_HALF;
    const uint32_t thread_id = event_thread_id(event);
    const uint64_t correlation_id = INTEGER(event, correlation_id);
    struct thread *thread = processes_thread(&timeline->processes, event->process, thread_id);
    // In the compact layout an end has no id. It belongs to the latest begin of its name in its file.
    const bool by_nesting = event->stream->is_compact;
    // An operation's key has no name in it, so the two cannot meet.
    const struct key key = {(uint64_t)(event->type->function + 1) << 32 | (uint64_t)thread->number,
                            by_nesting ? (uintptr_t)event->stream : correlation_id};
    struct half *half = halves_meet(&timeline->halves, key, side);
    const bool is_first = half->side == side;
    if (is_first) {
        start_call(event, &half->record);
        half->record.name = event->type->function;
        half->record.thread_id = thread_id;
        half->record.correlation_id = correlation_id;
        half->thread = thread;
    }
    if (is_first && side == END_HALF && by_nesting) {
        half->record.table = STRAY_ENDS;
        timeline_emit(timeline, &half->record);
        halves_release(&timeline->halves, half);
        return;
    }
    if (side == BEGIN_HALF) {
        read_begin(timeline, event, half);
    } else {
        read_end(event, &half->record);
    }
    if (event->type->pins_memory) {
        pinned_follow(&event->process->pinned, event, &half->record.bytes);
    }
    if (event->type->memory_function && timeline->request->tables & BIT(MEMORY_CHANGES)) {
        memory_follow(timeline, event, half, !is_first);
    }
    if (timeline->request->with_arguments) {
        event_add_arguments(event, &half->arguments);
    }
    if (!is_first) {
        thread->last_wait = event->type->waits ? event->time : thread->last_wait;
        host_tasks_change(&event->process->host_tasks, half->task, event->time, -1);
        joining_end_call(event, half);
        calls_finish(timeline, half);
        halves_release(&timeline->halves, half);
    }
}
