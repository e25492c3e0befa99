#include "gpus.h"

#include <stdlib.h>

#include "timeline.h"

// Ranks that share a folder can share a GPU.
static struct gpu *gpu_of(struct gpus *gpus, int64_t folder, int64_t agent_id) {
    const struct key key = {folder, agent_id};
    const size_t known = map_get(&gpus->numbers, key);
    if (known != NOWHERE) {
        return gpus->all.items[known];
    }
    map_put(&gpus->numbers, key, gpus->all.count);
    struct gpu **added = APPEND(gpus->all);
    *added = allocate(sizeof **added);
    (*added)->covered_until = ABSENT;
    return *added;
}

// Accounts for the GPU's time up to `until`.
static void cover(struct timeline *timeline, struct gpu *gpu, const struct record *work, enum table table,
                  int64_t until) {
    if (gpu->covered_until != ABSENT && gpu->covered_until < until) {
        struct record period = *work;
        period.table = table;
        period.begin = gpu->covered_until;
        period.end = until;
        period.earlier_ranges = gpu->last_ranges;
        timeline_emit(timeline, &period);
    }
    gpu->covered_until = until > gpu->covered_until ? until : gpu->covered_until;
}

void gpus_begin(struct timeline *timeline, struct half *half) {
    const struct record *work = &half->record;
    if (half->side != BEGIN_HALF || work->timing != SOUND || work->table == BARRIERS || work->agent_id < 0 ||
        !timeline->request->domains[work->domain].gives_rows) {
        return;
    }
    half->gpu = gpu_of(&timeline->gpus, half->stream->folder, work->agent_id);
    if (half->gpu->running++ == 0) {
        cover(timeline, half->gpu, work, GAPS, work->begin);
    }
}

void gpus_end(struct timeline *timeline, const struct half *half) {
    struct gpu *gpu = half->gpu;
    if (!gpu) {
        return;
    }
    gpu->running--;
    if (half->record.timing != OUTSIDE_RUN) {
        cover(timeline, gpu, &half->record, BUSY, half->record.end);
        gpu->last_ranges = half->record.ranges;
    } else if (!gpu->running) {
        gpu->covered_until = ABSENT; // Nobody knows when it ended, so no gap begins here.
    }
}

void gpus_free(struct gpus *gpus) {
    for (size_t at = 0; at < gpus->all.count; at++) {
        free(gpus->all.items[at]);
    }
    free((void *)gpus->all.items);
    free(gpus->numbers.slots);
}
