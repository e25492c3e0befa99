/* A hash map from 64-bit keys to small values. The caller locks it. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ctf_map_value {
    uint64_t first, second, third;
    void *pointer;
};

/* All zeros is an empty map. */
struct ctf_map {
    struct ctf_map_entry *entries;
    size_t count, capacity;
};

/* Good until the map next changes. */
struct ctf_map_value *ctf_map_find(const struct ctf_map *map, uint64_t key);
/* False if there is no memory. */
bool ctf_map_put(struct ctf_map *map, uint64_t key, struct ctf_map_value value);
/* Removes the key, and returns whether it was there. `value` may be null. */
bool ctf_map_take(struct ctf_map *map, uint64_t key, struct ctf_map_value *value);
