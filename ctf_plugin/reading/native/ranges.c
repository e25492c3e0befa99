// Pairs rocTX events, and keeps the paths of ranges.h up to date.
#include <stdlib.h>
#include <string.h>

#include "fields.h"
#include "timeline.h"

enum {
    // Started ranges end in any order, which rebuilds the path. Only the oldest count, to bound that work.
    MOST_STARTED_IN_PATH = 32,
    LONGEST_HISTORY = 1 << 16,
};

static int64_t extend(struct paths *paths, int64_t parent, int64_t name) {
    const struct key key = {parent, name};
    const size_t known = map_get(&paths->by_parent_and_name, key);
    if (known != NOWHERE) {
        return (int64_t)known;
    }
    *APPEND(paths->nodes) = (struct path){parent, name};
    map_put(&paths->by_parent_and_name, key, paths->nodes.count);
    return (int64_t)paths->nodes.count;
}

static void set_path(struct range_set *set, const struct event *event, int64_t path) {
    set->path = path;
    // Only a kernel event can tell of a launch that no traced call made.
    if (!(event->process->domains & BIT(KERNEL_EVENTS))) {
        return;
    }
    if (set->history.count == LONGEST_HISTORY) {
        set->history.count /= 2;
        memmove(set->history.items, set->history.items + set->history.count,
                set->history.count * sizeof *set->history.items);
    }
    *APPEND(set->history) = (struct range_change){event->time, path};
}

int64_t range_set_path_at(const struct range_set *set, int64_t time) {
    size_t low = 0;
    for (size_t high = set->history.count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (set->history.items[middle].time <= time) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low ? set->history.items[low - 1].path : 0;
}

void range_set_free(struct range_set *set) {
    free(set->open.items);
    free(set->history.items);
}

int64_t open_ranges(const struct process *process, const struct thread *thread) {
    return process->started.path << 32 | thread->pushed.path;
}

static void emit_range(struct timeline *timeline, const struct process *process, const struct range_set *set,
                       const struct open_range *range, bool finished) {
    emit(timeline, &(struct record){.kind = RANGE,
                                    .domain = ROCTX,
                                    .process = process->number,
                                    .name = range->name,
                                    .begin = range->begin,
                                    .end = process->last_time,
                                    .finished = finished,
                                    .ranges = range->outer_ranges,
                                    .thread_id = range->thread_id,
                                    .id = range->id,
                                    .value_type = set == &process->started ? INTEGER_VALUE : NO_VALUE});
}

void abandon_ranges(struct timeline *timeline, const struct process *process, const struct range_set *set) {
    for (size_t at = set->open.count; at-- > 0;) {
        emit_range(timeline, process, set, &set->open.items[at], false);
    }
}

// The range that the event ends, or NOWHERE.
static size_t find_ended(const struct range_set *set, const struct event *event) {
    const int64_t id = INTEGER(event, range_id);
    size_t at = set->open.count - 1;
    while (at != NOWHERE && set->open.items[at].id != id) {
        at--;
    }
    return at;
}

static int64_t started_path(struct paths *paths, const struct range_set *set) {
    int64_t path = 0;
    for (size_t at = 0; at < set->open.count && at < MOST_STARTED_IN_PATH; at++) {
        path = extend(paths, path, set->open.items[at].name);
    }
    return path;
}

void read_roctx(struct timeline *timeline, const struct event *event) {
    const enum role role = event->type->role;
    struct record record = new_record(event, role == ROCTX_MARK ? MARK : STRAY_END);
    record.thread_id = INTEGER(event, thread_id);
    record.name = NAME(timeline, event, message);
    struct thread *thread = thread_of(timeline, event->process, record.thread_id);
    record.ranges = open_ranges(event->process, thread);
    struct range_set *set = role == ROCTX_START || role == ROCTX_STOP ? &event->process->started : &thread->pushed;

    if (role == ROCTX_PUSH || role == ROCTX_START) {
        *APPEND(set->open) =
            (struct open_range){record.name, event->time, INTEGER(event, range_id), record.thread_id, record.ranges};
        set_path(set, event,
                 role == ROCTX_PUSH ? extend(&timeline->paths, set->path, record.name)
                                    : started_path(&timeline->paths, set));
        return;
    }
    const size_t ended = role == ROCTX_MARK ? NOWHERE : find_ended(set, event);
    if (ended == NOWHERE) {
        emit(timeline, &record);
        return;
    }
    struct open_range *range = &set->open.items[ended];
    emit_range(timeline, event->process, set, range, true);
    memmove(range, range + 1, (--set->open.count - ended) * sizeof *range);
    set_path(set, event,
             role == ROCTX_POP ? timeline->paths.nodes.items[set->path - 1].parent
                               : started_path(&timeline->paths, set));
}
