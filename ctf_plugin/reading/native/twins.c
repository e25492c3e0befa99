// Recognises GPU work that two domains recorded.
//
// Of a kernel, the kernel event is kept: it has the grid, and a name for every kernel of a graph.
// Of a copy, the HIP operation is kept: HIP can split one copy into many HSA operations. But HIP 7.2
// can give a copy an end before its begin, and then HSA's times are the right ones.
// Each record is matched by itself, because either domain can hold work that the other lacks.
#include <string.h>

#include "timeline.h"

// Kernels that HIP did not launch, or that it reports as copies, never find a twin.
enum { MOST_LONE_KERNELS = 512 };

static bool has_both(const struct process *process, enum domain one, enum domain other) {
    return process->domains & BIT(one) && process->domains & BIT(other);
}

static void forget_old_kernels(struct process *process) {
    size_t kept = 0;
    for (size_t at = 0; at < process->lone_kernels.count; at++) {
        if (process->lone_kernels.items[at].end == INT64_MAX || 2 * at >= process->lone_kernels.count) {
            process->lone_kernels.items[kept++] = process->lone_kernels.items[at];
        }
    }
    process->lone_kernels.count = kept;
}

static void add_lone_kernel(struct process *process, const struct record *kernel) {
    if (process->lone_kernels.count >= MOST_LONE_KERNELS) {
        forget_old_kernels(process);
    }
    *APPEND(process->lone_kernels) =
        (struct lone_kernel){kernel->id, kernel->correlation_id, kernel->agent_id, kernel->begin, INT64_MAX};
}

static void end_lone_kernel(const struct process *process, const struct record *kernel) {
    for (size_t at = process->lone_kernels.count; at-- > 0;) {
        if (process->lone_kernels.items[at].dispatch_id == kernel->id) {
            process->lone_kernels.items[at].end = kernel->end;
            return;
        }
    }
}

// Without a correlation id on both sides, only the times can tell.
static bool may_be_twins(const struct lone_kernel *kernel, const struct record *operation) {
    if (kernel->correlation_id && kernel->correlation_id == operation->correlation_id) {
        return true;
    }
    return kernel->agent_id == operation->agent_id &&
           (kernel->begin == operation->begin || (kernel->begin < operation->end && operation->begin < kernel->end));
}

static bool claim_lone_kernel(struct process *process, const struct record *operation) {
    struct lone_kernel *kernels = process->lone_kernels.items;
    size_t nearest = NOWHERE;
    uint64_t least = UINT64_MAX;
    for (size_t at = process->lone_kernels.count; least && at-- > 0;) {
        const uint64_t lead = (uint64_t)kernels[at].begin - (uint64_t)operation->begin;
        const uint64_t distance = kernels[at].begin < operation->begin ? -lead : lead;
        if (distance < least && may_be_twins(&kernels[at], operation)) {
            nearest = at;
            least = distance;
        }
    }
    if (nearest != NOWHERE) {
        memmove(&kernels[nearest], &kernels[nearest + 1], (--process->lone_kernels.count - nearest) * sizeof *kernels);
    }
    return nearest != NOWHERE;
}

static struct launch *launch_of(const struct timeline *timeline, const struct record *record) {
    return launches_find(&timeline->calls, (struct key){record->process, record->correlation_id});
}

void twins_begin(struct timeline *timeline, struct half *half) {
    const struct record *record = &half->record;
    struct process *process = timeline->processes.items[record->process];
    if (record->domain == KERNEL_EVENTS && has_both(process, KERNEL_EVENTS, HIP_ACTIVITY)) {
        add_lone_kernel(process, record);
    } else if (record->domain == HIP_ACTIVITY && record->kind == COPY) {
        struct launch *launch = launch_of(timeline, record);
        process->open_hip_copies++;
        if (launch) {
            launch->has_hip_copy |= half->side == BEGIN_HALF;
            launch->has_reversed_hip_copy |= half->side == END_HALF;
        }
    } else if (record->domain == HSA_ACTIVITY) {
        struct launch *launch = launch_of(timeline, record);
        if (launch) {
            launch->has_hsa_copy = true;
            launch->bytes += launch->has_size_argument ? 0 : (uint64_t)record->value;
        }
        if (process->held_copy.correlation_id == record->correlation_id) {
            process->held_copy.kind = 0;
        }
    }
    half->began_in_hip_copy = process->open_hip_copies > 0;
}

void twins_release_held(struct timeline *timeline, struct process *process) {
    if (process->held_copy.kind) {
        emit(timeline, &process->held_copy);
    }
    process->held_copy.kind = 0;
}

bool twins_end(struct timeline *timeline, struct half *half) {
    struct record *record = &half->record;
    struct process *process = timeline->processes.items[record->process];
    if (record->domain == KERNEL_EVENTS) {
        end_lone_kernel(process, record);
    } else if (record->domain == HIP_ACTIVITY && record->kind == KERNEL) {
        return claim_lone_kernel(process, record);
    } else if (record->domain == HIP_ACTIVITY && record->kind == COPY) {
        process->open_hip_copies--;
        process->last_hip_copy_end = record->end;
        struct launch *launch = launch_of(timeline, record);
        if (launch) {
            record->value = record->value ? record->value : (int64_t)launch->bytes;
            launch->bytes = 0;  // One call's bytes count once, however many operations it starts.
        }
        if (launch && !launch->has_hip_copy && has_both(process, HSA_ACTIVITY, HIP_ACTIVITY)) {
            if (!launch->has_hsa_copy) {
                twins_release_held(timeline, process);
                process->held_copy = *record;
            }
            return true;
        }
    } else if (record->domain == HSA_ACTIVITY && has_both(process, HSA_ACTIVITY, HIP_ACTIVITY)) {
        const struct launch *launch = launch_of(timeline, record);
        const bool ends_in_hip_copy = process->open_hip_copies || process->last_hip_copy_end >= record->end;
        if (launch && (launch->has_hip_copy || launch->has_reversed_hip_copy)) {
            return launch->has_hip_copy;
        }
        return half->began_in_hip_copy && ends_in_hip_copy;
    }
    return false;
}
