#include "core/map.h"

#include <stdlib.h>

/* Keys are stored inverted, so that zeroed memory is free and 0 is a key. UINT64_MAX is none. */
struct ctf_map_entry {
    uint64_t inverted_key;
    struct ctf_map_value value;
};

static size_t home(const struct ctf_map *map, uint64_t inverted_key) {
    return (size_t)(inverted_key * 0x9e3779b97f4a7c15 >> 32) & (map->capacity - 1);
}

/* The key's entry, or the free one where it belongs. */
static struct ctf_map_entry *locate(const struct ctf_map *map, uint64_t inverted_key) {
    size_t at = home(map, inverted_key);
    while (map->entries[at].inverted_key && map->entries[at].inverted_key != inverted_key)
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

static bool grow(struct ctf_map *map) {
    struct ctf_map larger = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 64};
    larger.entries = calloc(larger.capacity, sizeof *larger.entries);
    if (!larger.entries) return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->entries[i].inverted_key) *locate(&larger, map->entries[i].inverted_key) = map->entries[i];
    free(map->entries);
    *map = larger;
    return true;
}

struct ctf_map_value *ctf_map_find(const struct ctf_map *map, uint64_t key) {
    struct ctf_map_entry *entry = map->count ? locate(map, ~key) : NULL;
    return entry && entry->inverted_key ? &entry->value : NULL;
}

bool ctf_map_put(struct ctf_map *map, uint64_t key, struct ctf_map_value value) {
    if (key == UINT64_MAX || (2 * map->count >= map->capacity && !grow(map))) return false;
    struct ctf_map_entry *entry = locate(map, ~key);
    map->count += !entry->inverted_key;
    *entry = (struct ctf_map_entry){~key, value};
    return true;
}

bool ctf_map_take(struct ctf_map *map, uint64_t key, struct ctf_map_value *value) {
    struct ctf_map_entry *entry = map->count ? locate(map, ~key) : NULL;
    if (!entry || !entry->inverted_key) return false;
    if (value) *value = entry->value;
    /* Later entries that had probed past this one move back into the gap. */
    size_t mask = map->capacity - 1;
    size_t gap = (size_t)(entry - map->entries);
    for (size_t at = (gap + 1) & mask; map->entries[at].inverted_key; at = (at + 1) & mask) {
        if (((at - home(map, map->entries[at].inverted_key)) & mask) < ((at - gap) & mask)) continue;
        map->entries[gap] = map->entries[at];
        gap = at;
    }
    map->entries[gap].inverted_key = 0;
    map->count--;
    return true;
}
