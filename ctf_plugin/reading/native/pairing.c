#include "pairing.h"

#include <stdlib.h>

static void file_newest(struct halves *halves) {
    struct half *half = &halves->pool.items[halves->newest];
    half->next = map_get(&halves->by_key, half->key);
    map_put(&halves->by_key, half->key, halves->newest);
    halves->newest = NOWHERE;
}

struct half *halves_meet(struct halves *halves, struct key key, enum side side) {
    if (halves->newest != NOWHERE) {
        struct half *newest = &halves->pool.items[halves->newest];
        if (newest->key.id == key.id && newest->key.owner == key.owner && newest->side != side) {
            return newest;
        }
        file_newest(halves);
    }
    const size_t latest = map_get(&halves->by_key, key);
    if (latest != NOWHERE && halves->pool.items[latest].side != side) {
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
    half->stream = NULL;
    half->launch = NULL;
    half->gpu = NULL;
    half->task = NO_HOST_TASK;
    half->key = key;
    half->arguments.length = 0;
    halves->newest = index;
    return half;
}

void halves_release(struct halves *halves, struct half *half) {
    const size_t index = (size_t)(half - halves->pool.items);
    size_t later = index == halves->newest ? NOWHERE : map_get(&halves->by_key, half->key);
    if (index == halves->newest) {
        halves->newest = NOWHERE;
    } else if (later != index) {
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
