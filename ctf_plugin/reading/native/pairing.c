// Remembers begins until their ends come, and launches until their GPU work does.
#include <stdlib.h>

#include "timeline.h"

// Several times what the queues of one host's GPUs hold.
enum { REMEMBERED_LAUNCHES = (1 << 18) - 1 };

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

struct launch *launches_find(const struct launches *launches, struct key key) {
    const size_t index = map_get(&launches->by_key, key);
    return index == NOWHERE ? NULL : &launches->ring.items[index];
}

struct launch *launches_add(struct launches *launches, struct key key) {
    struct launch *launch = NULL;
    if (launches->ring.count < REMEMBERED_LAUNCHES) {
        launch = APPEND(launches->ring);
    } else {
        launch = &launches->ring.items[launches->oldest];
        launches->oldest = (launches->oldest + 1) % REMEMBERED_LAUNCHES;
        // After an exec, ids start again, and the key may belong to a newer launch.
        if (launches_find(launches, launch->key) == launch) {
            map_remove(&launches->by_key, launch->key);
        }
    }
    *launch = (struct launch){.key = key};
    map_put(&launches->by_key, key, (size_t)(launch - launches->ring.items));
    return launch;
}

void launches_free(struct launches *launches) {
    free(launches->ring.items);
    free(launches->by_key.slots);
}
