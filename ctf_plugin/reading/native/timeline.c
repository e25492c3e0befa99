#include "timeline.h"

#include <stdlib.h>

#include "fields.h"
#include "json.h"

enum { RECORDS_PER_BATCH = 1 << 15, EVENTS_PER_BATCH = 1 << 17, ARGUMENT_BYTES_PER_BATCH = 1 << 20 };

const bt_field *event_field(const struct event *event, enum known_field field) {
    return schema_field(event->type, event->stream->event, field);
}

int64_t intern_field(struct timeline *timeline, const bt_field *field) {
    size_t length = 0;
    const char *text = field_text(field, &length);
    return length ? names_intern(&timeline->names, text, length) : 0;
}

// A dash stands for no name.
int64_t intern_kernel_name(struct timeline *timeline, const bt_field *field) {
    size_t length = 0;
    const char *text = field_text(field, &length);
    return length == 1 && *text == '-' ? 0 : names_intern(&timeline->names, text, length);
}

struct record new_record(const struct event *event, enum kind kind) {
    return (struct record){.kind = kind,
                           .domain = event->stream->domain,
                           .process = event->process->number,
                           .begin = event->time,
                           .end = event->time,
                           .finished = true,
                           .launch_time = NO_TIME};
}

bool emit(struct timeline *timeline, struct record *record) {
    const bool wanted = timeline->kinds & BIT(record->kind) && timeline->domains & BIT(record->domain);
    if (wanted) {
        record->order = timeline->batch_size++;
        text_add(&timeline->batch[record->kind], (const char *)record, record_size(record->kind));
    }
    return wanted;
}

struct thread *thread_of(struct timeline *timeline, struct process *process, int64_t thread_id) {
    if (process->latest_thread && process->latest_thread->id == thread_id) {
        return process->latest_thread;
    }
    const struct key key = {process->number, thread_id};
    size_t number = map_get(&timeline->thread_numbers, key);
    if (number == NOWHERE) {
        number = timeline->threads.count;
        struct thread *thread = allocate(sizeof *thread);
        *thread = (struct thread){.number = (int64_t)number, .id = thread_id, .process = process};
        map_put(&timeline->thread_numbers, key, number);
        *APPEND(timeline->threads) = thread;
    }
    process->latest_thread = timeline->threads.items[number];
    return process->latest_thread;
}

static bool wants_rank(const struct timeline *timeline, int64_t rank) {
    for (size_t at = 0; at < timeline->ranks.count; at++) {
        if (timeline->ranks.items[at] == rank) {
            return true;
        }
    }
    return timeline->ranks.count == 0;
}

// NULL if its rank is not wanted.
static struct process *process_of(struct timeline *timeline, const struct stream *stream) {
    const struct key key = {(uint64_t)stream->folder << 32 | (uint32_t)stream->rank, stream->pid};
    const size_t known = map_get(&timeline->process_numbers, key);
    if (known != NOWHERE) {
        return timeline->processes.items[known];
    }
    if (!wants_rank(timeline, stream->rank)) {
        return NULL;
    }
    struct process *process = allocate(sizeof *process);
    process->number = (int64_t)timeline->processes.count;
    process->last_hip_copy_end = NO_TIME;
    map_put(&timeline->process_numbers, key, timeline->processes.count);
    *APPEND(timeline->processes) = process;
    emit(timeline, &(struct record){.kind = PROCESS,
                                    .domain = OTHER_DOMAIN,
                                    .process = process->number,
                                    .id = stream->folder,
                                    .thread_id = stream->pid,
                                    .value = stream->rank});
    return process;
}

static void read_process_name(struct timeline *timeline, const struct event *event) {
    struct record record = new_record(event, PROCESS_NAME);
    record.name = NAME(timeline, event, name);
    emit(timeline, &record);
}

// Losses are written by a launcher, which is not a traced process and has no rank.
static void read_loss(struct timeline *timeline, const struct event *event) {
    emit(timeline, &(struct record){.kind = LOSS,
                                    .domain = OTHER_DOMAIN,
                                    .name = NAME(timeline, event, reason),
                                    .value = INTEGER(event, count)});
}

static void read_event(struct timeline *timeline, const struct stream *stream) {
    struct event event = {.stream = stream, .time = stream->time};
    event.type = schema_type_of(&timeline->schema, &timeline->names, stream->event, stream->domain);
    if (event.type->role == COUNTS_LOSS) {
        read_loss(timeline, &event);
        return;
    }
    event.process = event.type->role == IGNORED ? NULL : process_of(timeline, stream);
    if (!event.process) {
        return;
    }
    event.process->last_time = event.time;
    switch (event.type->role) {
        case CALL_BEGIN:
        case CALL_END:
            read_call(timeline, &event);
            break;
        case OPERATION_BEGIN:
        case OPERATION_END:
            read_operation(timeline, &event);
            break;
        case COUNTER_VALUE:
            read_counter(timeline, &event);
            break;
        case NAMES_PROCESS:
            read_process_name(timeline, &event);
            break;
        default:
            read_roctx(timeline, &event);
    }
}

// Gives up on the operations of a stream that has ended, or, for NULL, on all calls. An operation must
// not wait for the end of the trace: it would hide every later gap on its GPU.
static void abandon_halves(struct timeline *timeline, const struct stream *stream) {
    for (size_t at = timeline->halves.pool.count; at-- > 0;) {
        struct half *half = &timeline->halves.pool.items[at];
        if (half->side == FREE_HALF || half->stream != stream) {
            continue;
        }
        half->record.finished = false;
        if (half->side == END_HALF) {
            half->record.kind = STRAY_END;
            emit(timeline, &half->record);
        } else if (stream) {
            half->record.end = stream->time;
            finish_operation(timeline, half);
        } else {
            half->record.end = half->thread->process->last_time;
            finish_call(timeline, half);
        }
        halves_release(&timeline->halves, half);
    }
}

static void abandon_everything(struct timeline *timeline) {
    abandon_halves(timeline, NULL);
    for (size_t at = 0; at < timeline->threads.count; at++) {
        abandon_ranges(timeline, timeline->threads.items[at]->process, &timeline->threads.items[at]->pushed);
    }
    for (size_t at = 0; at < timeline->processes.count; at++) {
        twins_release_held(timeline, timeline->processes.items[at]);
        abandon_ranges(timeline, timeline->processes.items[at], &timeline->processes.items[at]->started);
    }
}

// `source` has been started. `kinds` and `domains` have a bit for each that is wanted.
EXPORT struct timeline *ctf_timeline_create(struct source *source, uint64_t kinds, uint64_t domains,
                                            const int64_t *ranks, size_t rank_count, bool with_arguments) {
    struct timeline *timeline = allocate(sizeof *timeline);
    timeline->source = source;
    timeline->kinds = kinds | BIT(PROCESS) | BIT(PROCESS_NAME);
    timeline->domains = domains | BIT(OTHER_DOMAIN);
    timeline->with_arguments = with_arguments;
    timeline->halves.first_free = NOWHERE;
    names_intern(&timeline->names, "", 0);
    for (size_t at = 0; at < rank_count; at++) {
        *APPEND(timeline->ranks) = ranks[at];
    }
    for (size_t at = 0; at < source->streams.count; at++) {
        struct stream *stream = &source->streams.items[at];
        // A file of a timeline domain belongs to one process.
        if (stream->event && stream->domain != OTHER_DOMAIN) {
            struct process *process = process_of(timeline, stream);
            if (process) {
                process->domains |= BIT(stream->domain) & domains;
            } else {
                source_drop(stream);
            }
        }
    }
    timeline->calls = launches_for(timeline->processes.count);
    timeline->dispatches = launches_for(timeline->processes.count);
    return timeline;
}

// What the latest ctf_timeline_read() gave, valid until the next. library.py mirrors it.
struct batch {
    const char *records[KIND_COUNT];
    size_t record_counts[KIND_COUNT];
    char *const *names;
    size_t name_count;
    const struct path *paths;
    size_t path_count;
    const char *arguments;
};

// Says whether another batch follows.
EXPORT bool ctf_timeline_read(struct timeline *timeline, struct batch *batch) {
    timeline->arguments.length = 0;
    json_add(&timeline->arguments, "[");
    bool more = true;
    for (size_t seen = 0; more && seen < EVENTS_PER_BATCH && timeline->batch_size < RECORDS_PER_BATCH &&
                          timeline->arguments.length < ARGUMENT_BYTES_PER_BATCH;
         seen++) {
        const struct stream *stream = source_next(timeline->source);
        more = stream != NULL;
        if (!more) {
            abandon_everything(timeline);
        } else if (stream->event) {
            read_event(timeline, stream);
        } else {
            abandon_halves(timeline, stream);
        }
    }
    json_close(&timeline->arguments, "]");
    *batch = (struct batch){.names = timeline->names.strings.items,
                            .name_count = timeline->names.strings.count,
                            .paths = timeline->paths.nodes.items,
                            .path_count = timeline->paths.nodes.count,
                            .arguments = timeline->arguments.bytes};
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        batch->records[kind] = timeline->batch[kind].bytes;
        batch->record_counts[kind] = timeline->batch[kind].length / record_size(kind);
        timeline->batch[kind].length = 0;
    }
    timeline->batch_size = 0;
    return more;
}

EXPORT const char *ctf_record_fields(void) {
#define QUOTE(name) #name " "
    return RECORD_FIELDS(QUOTE);
#undef QUOTE
}

EXPORT void ctf_timeline_destroy(struct timeline *timeline) {
    for (size_t at = 0; at < timeline->threads.count; at++) {
        range_set_free(&timeline->threads.items[at]->pushed);
        free(timeline->threads.items[at]);
    }
    for (size_t at = 0; at < timeline->processes.count; at++) {
        range_set_free(&timeline->processes.items[at]->started);
        free(timeline->processes.items[at]->lone_kernels.items);
        free(timeline->processes.items[at]);
    }
    names_free(&timeline->names);
    halves_free(&timeline->halves);
    launches_free(&timeline->calls);
    launches_free(&timeline->dispatches);
    free(timeline->ranks.items);
    free(timeline->schema.types.items);
    free(timeline->schema.by_class.slots);
    free(timeline->paths.nodes.items);
    free(timeline->paths.by_parent_and_name.slots);
    free((void *)timeline->processes.items);
    free((void *)timeline->threads.items);
    free(timeline->gpus.items);
    free(timeline->process_numbers.slots);
    free(timeline->thread_numbers.slots);
    free(timeline->gpu_numbers.slots);
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        free(timeline->batch[kind].bytes);
    }
    free(timeline->arguments.bytes);
    free(timeline);
}
