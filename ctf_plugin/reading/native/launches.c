#include "launches.h"

#include <stdlib.h>

enum { MOST_PROCESSES_PROVIDED_FOR = 16, ADJACENT_IDS = 1 << 16 };

void launches_reserve(struct launches *launches, size_t per_process, size_t processes) {
    size_t shares = 1;
    while (shares < processes && shares < MOST_PROCESSES_PROVIDED_FOR) {
        shares *= 2;
    }
    launches->size = shares * per_process;
    launches->ring = allocate(launches->size * sizeof *launches->ring);
    launches->latest_in_bucket = allocate(launches->size * sizeof *launches->latest_in_bucket);
}

static uint64_t *bucket_of(const struct launches *launches, struct key key) {
    const uint64_t start = mix_hash(mix_hash(0, key.owner), key.id / ADJACENT_IDS);
    return &launches->latest_in_bucket[(start + key.id) & (launches->size - 1)];
}

struct launch *launches_find(const struct launches *launches, struct key key) {
    for (uint64_t number = *bucket_of(launches, key); number && launches->count - number < launches->size;) {
        struct launch *launch = &launches->ring[number & (launches->size - 1)];
        if (launch->key.id == key.id && launch->key.owner == key.owner) {
            return launch;
        }
        number = launch->earlier_in_bucket;
    }
    return NULL;
}

struct launch *launches_add(struct launches *launches, struct key key) {
    uint64_t *latest = bucket_of(launches, key);
    struct launch *launch = launches_oldest(launches);
    *launch = (struct launch){.key = key, .earlier_in_bucket = *latest};
    *latest = ++launches->count;
    return launch;
}

void launches_free(struct launches *launches) {
    free(launches->ring);
    free(launches->latest_in_bucket);
}
