/* A map from nearly consecutive ids, for what one thread puts in and another takes out.
 *
 * Each id has one place, which is claimed with no lock. Only an id whose place is still taken goes to a locked map.
 */
#pragma once
#include <stdatomic.h>

#include "core/base/map.h"

enum { HIP_INDEX_PLACES = 1 << 14 };

struct hip_index {
    struct hip_index_place {
        _Atomic uint64_t id_plus_one, value;
    } *places;
    struct ctf_map *overflow;
};

/* Defines the index `name`, which a forked child finds empty. */
#define HIP_INDEX(name) \
    CTF_MAP(name##_overflow, uint64_t); \
    static struct hip_index_place name##_places[HIP_INDEX_PLACES]; \
    static const struct hip_index name = {name##_places, &name##_overflow}; \
    CTF_AFTER_FORK(forget_##name) { hip_index_clear(&(name)); } \
    static const struct hip_index name

/* False if there is no memory. Nobody may ask for the id before this returns. */
bool hip_index_put(const struct hip_index *index, uint64_t id, uint64_t value);
bool hip_index_get(const struct hip_index *index, uint64_t id, uint64_t *value);
void hip_index_remove(const struct hip_index *index, uint64_t id);
void hip_index_clear(const struct hip_index *index);
