#include "runtime/hip/index.h"

/* A place is used once in a long while, and so would not be in the cache. */
enum { IDS_AHEAD = 8 };

/* Threads take ids in blocks, and two that run in step must not keep meeting at the same places. */
static struct hip_index_place *place_of(const struct hip_index *index, uint64_t id) {
    return &index->places[(id + ((id >> 12) * 0x9e3779b97f4a7c15 >> 40)) % HIP_INDEX_PLACES];
}

bool hip_index_put(const struct hip_index *index, uint64_t id, uint64_t value) {
    struct hip_index_place *place = place_of(index, id);
    __builtin_prefetch(place_of(index, id + IDS_AHEAD), 1);
    uint64_t vacant = 0;
    if (!atomic_compare_exchange_strong(&place->id_plus_one, &vacant, id + 1))
        return ctf_map_put(index->overflow, id, &value) != CTF_MAP_NO_MEMORY;
    atomic_store_explicit(&place->value, value, memory_order_release);
    return true;
}

bool hip_index_get(const struct hip_index *index, uint64_t id, uint64_t *value) {
    const struct hip_index_place *place = place_of(index, id);
    if (place->id_plus_one != id + 1) return ctf_map_get(index->overflow, id, value);
    *value = place->value;
    return true;
}

void hip_index_remove(const struct hip_index *index, uint64_t id) {
    struct hip_index_place *place = place_of(index, id);
    if (place->id_plus_one == id + 1) atomic_store_explicit(&place->id_plus_one, 0, memory_order_release);
    else ctf_map_take(index->overflow, id, NULL);
}

/* Writing only what is set keeps a child from copying the pages. */
void hip_index_clear(const struct hip_index *index) {
    for (struct hip_index_place *place = index->places; place < index->places + HIP_INDEX_PLACES; place++)
        if (place->id_plus_one) place->id_plus_one = 0;
}
