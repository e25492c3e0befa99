// Remembers begins until their ends come, and launches until their GPU work does.
#include <stdlib.h>

#include "timeline.h"

// A launch waits once its queue is full, so few are ever this far ahead of the GPU.
enum { LAUNCHES_PER_PROCESS = 1 << 16, MOST_LAUNCHES = 1 << 20 };

struct half *halves_meet(struct halves *halves, struct key key, int side) {
    const size_t latest = map_get(&halves->by_key, key);
    if (latest != NOWHERE && (int)halves->pool.items[latest].side != side) {
        return &halves->pool.items[latest];
    }
    size_t index = halves->first_free;
    if (index == NOWHERE) {
        index = halves->pool.count;
        (void)APPEND(halves->pool);
    } else {
        halves->first_free = halves->pool.items[index].next;
    }
    struct half *half = &halves->pool.items[index];
    half->side = side;
    half->key = key;
    half->next = latest;
    half->arguments.length = 0;
    map_put(&halves->by_key, key, index);
    return half;
}

void halves_release(struct halves *halves, struct half *half) {
    const size_t index = (size_t)(half - halves->pool.items);
    size_t later = map_get(&halves->by_key, half->key);
    if (later != index) {
        while (halves->pool.items[later].next != index) {
            later = halves->pool.items[later].next;
        }
        halves->pool.items[later].next = half->next;
    } else if (half->next != NOWHERE) {
        map_put(&halves->by_key, half->key, half->next);
    } else {
        map_remove(&halves->by_key, half->key);
    }
    half->side = FREE_HALF;
    half->next = halves->first_free;
    halves->first_free = index;
}

void halves_free(struct halves *halves) {
    for (size_t at = 0; at < halves->pool.count; at++) {
        free(halves->pool.items[at].arguments.bytes);
    }
    free(halves->pool.items);
    free(halves->by_key.slots);
}

struct launches launches_for(size_t processes) {
    uint64_t size = LAUNCHES_PER_PROCESS;
    while (size < processes * LAUNCHES_PER_PROCESS && size < MOST_LAUNCHES) {
        size *= 2;
    }
    return (struct launches){allocate(size * sizeof(struct launch)), allocate(size * sizeof(uint64_t)), size, 0};
}

static uint64_t *bucket_of(const struct launches *launches, struct key key) {
    const uint64_t start = mix_hash(mix_hash(0, key.owner), key.id / LAUNCHES_PER_PROCESS);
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
    struct launch *launch = &launches->ring[++launches->count & (launches->size - 1)];
    *launch = (struct launch){.key = key, .earlier_in_bucket = *latest};
    *latest = launches->count;
    return launch;
}

void launches_free(struct launches *launches) {
    free(launches->ring);
    free(launches->latest_in_bucket);
}
