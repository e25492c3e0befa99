// Follows when each GPU is busy, with overlaps counted once, and when it is not.
#pragma once

#include "containers.h"
#include "pairing.h"

struct timeline;

struct gpu {
    int64_t running;
    int64_t covered_until; // ABSENT before its first work.
    int32_t last_ranges;
};

struct gpus {
    ARRAY(struct gpu *) all;
    struct map numbers;
};

void gpus_begin(struct timeline *timeline, struct half *half);
void gpus_end(struct timeline *timeline, const struct half *half);
void gpus_free(struct gpus *gpus);
