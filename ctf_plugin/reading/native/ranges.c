#include "ranges.h"

#include <stdlib.h>
#include <string.h>

#include "event.h"
#include "timeline.h"

enum {
    // Started ranges end in any order, which rebuilds the path. Only the oldest count, to bound that work.
    MOST_STARTED_IN_PATH = 32,
    LONGEST_HISTORY = 1 << 16,
    // The ranges of several threads combine in ever new ways, so past this many paths only one thread counts.
    MOST_PATHS_TO_COMBINE = 1 << 18,
};

static void set_path(struct range_set *set, const struct event *event, int32_t path) {
    set->path = path;
    // Only a kernel event can tell of a launch that no traced call made.
    if (!(event->process->subjects & BIT(KERNEL_EVENT))) {
        return;
    }
    if (set->history.count == LONGEST_HISTORY) {
        set->history.count /= 2;
        memmove(set->history.items, set->history.items + set->history.count,
                set->history.count * sizeof *set->history.items);
    }
    *APPEND(set->history) = (struct range_change){event->time, path};
}

static int32_t path_at(const struct range_set *set, int64_t time) {
    if (time == NOW) {
        return set->path;
    }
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

int32_t ranges_around(struct timeline *timeline, const struct thread *thread, int64_t time) {
    return paths_join(&timeline->paths, path_at(&thread->process->started, time), path_at(&thread->pushed, time));
}

int32_t operators_around(const struct thread *thread, int64_t time) { return path_at(&thread->operators, time); }

int32_t ranges_beside(struct timeline *timeline, const struct thread *thread, int64_t time) {
    struct thread *const *others = thread->process->annotators;
    int32_t path = 0;
    for (size_t at = 0; at < MOST_ANNOTATORS && others[at]; at++) {
        if (others[at] != thread && (!path || timeline->paths.nodes.count < MOST_PATHS_TO_COMBINE)) {
            path = paths_join(&timeline->paths, path, path_at(&others[at]->pushed, time));
        }
    }
    return path;
}

// When all places are taken, a thread that has no open range gives up its own.
static void add_annotator(struct process *process, struct thread *thread) {
    struct thread **place = NULL;
    for (size_t at = 0; at < MOST_ANNOTATORS; at++) {
        struct thread **annotator = &process->annotators[at];
        if (!*annotator || *annotator == thread) {
            place = annotator;
            break;
        }
        place = (*annotator)->pushed.path ? place : annotator;
    }
    if (place) {
        *place = thread;
    }
}

static void emit_range(struct timeline *timeline, const struct process *process, const struct range_set *set,
                       const struct open_range *range, enum timing timing) {
    timeline_emit(timeline, &(struct record){.table = RANGES,
                                             .domain = range->domain,
                                             .process = process->number,
                                             .name = range->name,
                                             .begin = range->begin,
                                             .end = process->last_time,
                                             .timing = timing,
                                             .ranges = range->outer_ranges,
                                             .thread_id = range->thread_id,
                                             .range_id = range->id,
                                             .operators = range->outer_operators,
                                             .shapes = range->shapes,
                                             .is_operator = range->is_operator,
                                             .is_started = set == &process->started});
}

void ranges_abandon(struct timeline *timeline, const struct process *process, const struct range_set *set) {
    for (size_t at = set->open.count; at-- > 0;) {
        emit_range(timeline, process, set, &set->open.items[at], UNFINISHED);
    }
}

// The range that the event ends, or NOWHERE.
static size_t find_ended(const struct range_set *set, const struct event *event) {
    const uint64_t id = INTEGER(event, range_id);
    size_t at = set->open.count - 1;
    while (at != NOWHERE && set->open.items[at].id != id) {
        at--;
    }
    return at;
}

static int32_t path_of_oldest(struct paths *paths, const struct range_set *set, size_t most) {
    int32_t path = 0;
    for (size_t at = 0; at < set->open.count && at < most; at++) {
        path = paths_extend(paths, path, set->open.items[at].name);
    }
    return path;
}

static void open_range(struct timeline *timeline, const struct event *event, struct thread *thread,
                       struct range_set *set, const struct record *record) {
    *APPEND(set->open) = (struct open_range){.begin = event->time,
                                             .id = INTEGER(event, range_id),
                                             .thread_id = record->thread_id,
                                             .name = record->name,
                                             .outer_ranges = record->ranges,
                                             .outer_operators = thread->operators.path,
                                             .shapes = OPTIONAL_NAME(event, shapes),
                                             .domain = record->domain,
                                             .is_operator = set == &thread->operators};
    if (set == &thread->pushed && !set->path) {
        add_annotator(event->process, thread);
    }
    struct paths *paths = &timeline->paths;
    const bool is_started = set == &event->process->started;
    set_path(set, event,
             is_started ? path_of_oldest(paths, set, MOST_STARTED_IN_PATH)
                        : paths_extend(paths, set->path, record->name));
}

// One of PyTorch's may end before those that began inside it.
static void close_range(struct timeline *timeline, const struct event *event, struct range_set *set, size_t ended) {
    struct paths *paths = &timeline->paths;
    struct open_range *range = &set->open.items[ended];
    emit_range(timeline, event->process, set, range, SOUND);
    memmove(range, range + 1, (--set->open.count - ended) * sizeof *range);
    if (set == &event->process->started) {
        set_path(set, event, path_of_oldest(paths, set, MOST_STARTED_IN_PATH));
    } else if (ended == set->open.count) {
        set_path(set, event, paths->nodes.items[set->path - 1].parent);
    } else {
        set_path(set, event, path_of_oldest(paths, set, set->open.count));
    }
}

void ranges_read(struct timeline *timeline, const struct event *event) {
    const enum subject subject = event->type->subject;
    struct record record;
    event_start_record(event, subject == MARK ? MARKS : STRAY_ENDS, &record);
    record.thread_id = event_thread_id(event);
    record.name = NAME(event, message);
    struct thread *thread = processes_thread(&timeline->processes, event->process, record.thread_id);
    record.ranges = ranges_around(timeline, thread, NOW);
    struct range_set *of_thread = subject == OPERATOR ? &thread->operators : &thread->pushed;
    struct range_set *set = subject == STARTED_RANGE ? &event->process->started : of_thread;

    if (subject != MARK && !event->type->is_end) {
        open_range(timeline, event, thread, set, &record);
        return;
    }
    const size_t ended = subject == MARK ? NOWHERE : find_ended(set, event);
    if (ended == NOWHERE) {
        timeline_emit(timeline, &record);
    } else {
        close_range(timeline, event, set, ended);
    }
}

void range_set_free(struct range_set *set) {
    free(set->open.items);
    free(set->history.items);
}
