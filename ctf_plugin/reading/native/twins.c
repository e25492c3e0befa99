#include "twins.h"

#include <stdlib.h>
#include <string.h>

#include "timeline.h"

enum {
    // Kernels that HIP did not launch, or that it reports as copies, never find a twin.
    MOST_LONE_KERNELS = 512,
    MOST_HIP_WORK = 1024,
};

static bool has_hip_and(const struct process *process, enum subject other) {
    return process->subjects & BIT(HIP_OPERATION) && process->subjects & BIT(other);
}

bool twins_likely_repeats(const struct process *process, const struct half *half) {
    return half->subject == HIP_OPERATION && half->record.table == KERNELS && has_hip_and(process, KERNEL_EVENT);
}

static struct likeness likeness_of(const struct record *work, uint64_t id) {
    return (struct likeness){id, work->correlation_id, work->agent_id, work->begin, INT64_MAX};
}

static void add_lone_kernel(struct twins *twins, const struct record *kernel) {
    if (twins->lone_kernels.count >= MOST_LONE_KERNELS) {
        size_t kept = 0;
        for (size_t at = 0; at < twins->lone_kernels.count; at++) {
            if (twins->lone_kernels.items[at].end == INT64_MAX || 2 * at >= twins->lone_kernels.count) {
                twins->lone_kernels.items[kept++] = twins->lone_kernels.items[at];
            }
        }
        twins->lone_kernels.count = kept;
    }
    *APPEND(twins->lone_kernels) = likeness_of(kernel, kernel->dispatch_id);
}

static void end_lone_kernel(const struct twins *twins, const struct record *kernel) {
    for (size_t at = twins->lone_kernels.count; at-- > 0;) {
        if (twins->lone_kernels.items[at].id == kernel->dispatch_id) {
            twins->lone_kernels.items[at].end = kernel->end;
            return;
        }
    }
}

static void add_hip_work(struct twins *twins, const struct record *work) {
    if (twins->hip_work.count == MOST_HIP_WORK) {
        twins->hip_work.count /= 2;
        memmove(twins->hip_work.items, twins->hip_work.items + twins->hip_work.count,
                twins->hip_work.count * sizeof *twins->hip_work.items);
    }
    struct likeness *added = APPEND(twins->hip_work);
    *added = likeness_of(work, work->queue_id);
    added->end = added->begin; // Its end is not followed, so only an id or a close begin can match.
}

// Without a correlation id on both sides, only the times can tell.
static bool may_be_twins(const struct likeness *other, const struct record *work) {
    if (other->correlation_id && other->correlation_id == work->correlation_id) {
        return true;
    }
    return other->agent_id == work->agent_id &&
           (other->begin == work->begin || (other->begin < work->end && work->begin < other->end));
}

// The possible twin that begins closest to `work`, or NOWHERE.
static size_t nearest_twin(const struct likeness *others, size_t count, const struct record *work, bool ids_decide) {
    size_t nearest = NOWHERE;
    uint64_t least = UINT64_MAX;
    for (size_t at = count; least && at-- > 0;) {
        const struct likeness *other = &others[at];
        const uint64_t lead = (uint64_t)other->begin - (uint64_t)work->begin;
        const uint64_t distance = other->begin < work->begin ? -lead : lead;
        if (other->begin < work->begin && distance > least) {
            break; // They are in the order of their begins.
        }
        const bool differs = ids_decide && other->correlation_id && work->correlation_id &&
                             other->correlation_id != work->correlation_id;
        if (distance < least && !differs && may_be_twins(other, work)) {
            nearest = at;
            least = distance;
        }
    }
    return nearest;
}

static bool claim_lone_kernel(struct twins *twins, const struct record *operation) {
    struct likeness *kernels = twins->lone_kernels.items;
    const size_t twin = nearest_twin(kernels, twins->lone_kernels.count, operation, false);
    if (twin != NOWHERE) {
        memmove(&kernels[twin], &kernels[twin + 1], (--twins->lone_kernels.count - twin) * sizeof *kernels);
    }
    return twin != NOWHERE;
}

static void take_stream(const struct twins *twins, struct record *work) {
    const size_t twin = nearest_twin(twins->hip_work.items, twins->hip_work.count, work, true);
    if (twin != NOWHERE) {
        work->stream_id = (int64_t)twins->hip_work.items[twin].id;
    }
}

void twins_begin(struct timeline *timeline, struct half *half) {
    const struct record *work = &half->record;
    struct process *process = timeline->processes.all.items[work->process];
    struct twins *twins = &process->twins;
    if (half->subject == HIP_OPERATION && work->table != BARRIERS &&
        process->subjects & (BIT(KERNEL_EVENT) | BIT(HSA_COPY))) {
        add_hip_work(twins, work);
    }
    if (half->subject == KERNEL_EVENT && has_hip_and(process, KERNEL_EVENT) && work->timing != OUTSIDE_RUN) {
        add_lone_kernel(twins, work);
    } else if (half->subject == HIP_OPERATION && work->table == COPIES) {
        struct launch *launch = joining_launch_of(timeline, work);
        twins->open_hip_copies++;
        if (launch) {
            launch->has_hip_copy |= half->side == BEGIN_HALF;
            launch->has_reversed_hip_copy |= half->side == END_HALF;
        }
    } else if (half->subject == HSA_COPY) {
        struct launch *launch = joining_launch_of(timeline, work);
        if (launch) {
            launch->has_hsa_copy = true;
            launch->bytes += launch->has_size_argument ? 0 : work->bytes;
        }
        twins->holds_copy &= twins->held_copy.correlation_id != work->correlation_id;
    }
    half->began_in_hip_copy = twins->open_hip_copies > 0;
}

void twins_release_held(struct timeline *timeline, struct process *process) {
    if (process->twins.holds_copy) {
        timeline_emit(timeline, &process->twins.held_copy);
    }
    process->twins.holds_copy = false;
}

// Times cannot find the twin of work whose own are outside the run, so ids are counted.
static size_t kept_outside_run(const struct twins *twins, const struct record *work) {
    const size_t count = map_get(&twins->outside_run, (struct key){work->table, work->correlation_id});
    return count == NOWHERE ? 0 : count;
}

static void count_outside_run(struct twins *twins, const struct record *work, int change) {
    map_put(&twins->outside_run, (struct key){work->table, work->correlation_id},
            kept_outside_run(twins, work) + change);
}

static bool end_kernel_event(struct process *process, struct record *kernel) {
    end_lone_kernel(&process->twins, kernel);
    take_stream(&process->twins, kernel);
    if (kernel->timing == OUTSIDE_RUN && has_hip_and(process, KERNEL_EVENT)) {
        count_outside_run(&process->twins, kernel, 1);
    }
    return false;
}

static bool end_hip_kernel(struct process *process, const struct record *kernel) {
    if (claim_lone_kernel(&process->twins, kernel)) {
        return true;
    }
    if (kept_outside_run(&process->twins, kernel)) {
        count_outside_run(&process->twins, kernel, -1);
        return true;
    }
    return kernel->timing == OUTSIDE_RUN && has_hip_and(process, KERNEL_EVENT);
}

static bool end_hip_copy(struct timeline *timeline, struct process *process, struct record *copy) {
    struct twins *twins = &process->twins;
    twins->open_hip_copies--;
    twins->last_hip_copy_end = copy->end;
    struct launch *launch = joining_launch_of(timeline, copy);
    if (launch) {
        copy->bytes = copy->bytes ? copy->bytes : launch->bytes;
        launch->bytes = 0; // One call's bytes count once, however many operations it starts.
    }
    if (!has_hip_and(process, HSA_COPY)) {
        return false;
    }
    if (!launch && copy->timing == OUTSIDE_RUN && copy->correlation_id) {
        count_outside_run(twins, copy, 1);
    }
    if (launch && !launch->has_hip_copy && !launch->has_hsa_copy) {
        twins_release_held(timeline, process);
        twins->held_copy = *copy;
        twins->holds_copy = true;
    }
    return launch && !launch->has_hip_copy;
}

static bool end_hsa_copy(const struct timeline *timeline, struct process *process, struct half *half) {
    struct record *copy = &half->record;
    const struct twins *twins = &process->twins;
    if (!has_hip_and(process, HSA_COPY)) {
        return false;
    }
    take_stream(twins, copy);
    const struct launch *launch = joining_launch_of(timeline, copy);
    if (launch && (launch->has_hip_copy || launch->has_reversed_hip_copy)) {
        return launch->has_hip_copy;
    }
    if (kept_outside_run(twins, copy) || (copy->timing == OUTSIDE_RUN && copy->correlation_id)) {
        return true;
    }
    return half->began_in_hip_copy && (twins->open_hip_copies || twins->last_hip_copy_end >= copy->end);
}

bool twins_end(struct timeline *timeline, struct half *half) {
    struct record *work = &half->record;
    struct process *process = timeline->processes.all.items[work->process];
    if (half->subject == KERNEL_EVENT) {
        return end_kernel_event(process, work);
    }
    if (half->subject == HSA_COPY) {
        return end_hsa_copy(timeline, process, half);
    }
    return work->table == KERNELS ? end_hip_kernel(process, work)
                                  : work->table == COPIES && end_hip_copy(timeline, process, work);
}

void twins_free(struct twins *twins) {
    free(twins->lone_kernels.items);
    free(twins->hip_work.items);
    free(twins->outside_run.slots);
}
