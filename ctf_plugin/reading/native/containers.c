#include "containers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *checked(void *memory) {
    if (!memory) {
        (void)fputs("ctf-plugin: out of memory while reading the trace\n", stderr);
        abort();
    }
    return memory;
}

void *allocate(size_t size) { return checked(calloc(1, size)); }

void *enlarge_array(void *items, size_t *capacity, size_t item_size) {
    *capacity = *capacity ? 2 * *capacity : 4;
    return checked(realloc(items, *capacity * item_size));
}

static void enlarge(struct map *map) {
    const struct map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 16;
    map->slots = allocate(map->capacity * sizeof *map->slots);
    for (size_t at = 0; at < old.capacity; at++) {
        if (old.slots[at].value_plus_one) {
            *map_find(map, old.slots[at].key) = old.slots[at];
        }
    }
    free(old.slots);
}

void map_put(struct map *map, struct key key, size_t value) {
    if (2 * map->count >= map->capacity) {
        enlarge(map);
    }
    struct map_slot *slot = map_find(map, key);
    map->count += !slot->value_plus_one;
    *slot = (struct map_slot){key, value + 1};
}

void map_remove(struct map *map, struct key key) {
    struct map_slot *slot = map->count ? map_find(map, key) : NULL;
    if (!slot || !slot->value_plus_one) {
        return;
    }
    // Later keys move back into the hole, so that no search stops short at it.
    const size_t mask = map->capacity - 1;
    size_t hole = (size_t)(slot - map->slots);
    for (size_t at = (hole + 1) & mask; map->slots[at].value_plus_one; at = (at + 1) & mask) {
        if (((at - map_home(map, map->slots[at].key)) & mask) >= ((at - hole) & mask)) {
            map->slots[hole] = map->slots[at];
            hole = at;
        }
    }
    map->slots[hole].value_plus_one = 0;
    map->count--;
}

void text_add(struct text *text, const char *bytes, size_t length) {
    if (text->length + length >= text->capacity) {
        text->capacity = 2 * (text->length + length + 1);
        text->bytes = checked(realloc(text->bytes, text->capacity));
    }
    memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
    text->bytes[text->length] = '\0';
}

static uint64_t hash_of(const char *string, size_t length) {
    uint64_t hash = length;
    uint64_t word = 0;
    for (; length >= sizeof word; string += sizeof word, length -= sizeof word) {
        memcpy(&word, string, sizeof word);
        hash = mix_hash(hash, word);
    }
    memcpy(&word, string, length);
    return mix_hash(hash, word);
}

int64_t names_intern(struct names *names, const char *string, size_t length) {
    // Strings with equal hashes take successive ids in the key.
    for (struct key key = {hash_of(string, length), 0};; key.id++) {
        const size_t number = map_get(&names->by_hash, key);
        if (number == NOWHERE) {
            map_put(&names->by_hash, key, names->strings.count);
            *APPEND(names->strings) = checked(strndup(string, length));
            return (int64_t)names->strings.count - 1;
        }
        const char *known = names->strings.items[number];
        if (strncmp(known, string, length) == 0 && known[length] == '\0') {
            return (int64_t)number;
        }
    }
}

void names_free(struct names *names) {
    for (size_t at = 0; at < names->strings.count; at++) {
        free(names->strings.items[at]);
    }
    free((void *)names->strings.items);
    free(names->by_hash.slots);
}
