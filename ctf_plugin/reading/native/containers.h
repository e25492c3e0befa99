// The few containers that the reader needs. All start zeroed. Like libbabeltrace2, they abort when
// memory runs out.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

#define ARRAY(type)      \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

// Adds a zeroed item and gives its address, which holds until the next addition.
#define APPEND(array)                                                                             \
    ((array).items = make_room((array).items, (array).count, &(array).capacity, sizeof *(array).items), \
     &(array).items[(array).count++])

void *allocate(size_t size);
void *make_room(void *items, size_t count, size_t *capacity, size_t item_size);

struct key {
    uint64_t owner;
    uint64_t id;
};

struct map {
    struct map_slot *slots;
    size_t count;
    size_t capacity;
};

// Values are indices. NOWHERE stands for an absent key.
#define NOWHERE SIZE_MAX
size_t map_get(const struct map *map, struct key key);
void map_put(struct map *map, struct key key, size_t value);
void map_remove(struct map *map, struct key key);

struct text {
    char *bytes;  // Ends with a NUL once anything was added.
    size_t length;
    size_t capacity;
};

void text_add(struct text *text, const char *bytes, size_t length);

// Gives each distinct string a small number.
struct names {
    ARRAY(char *) strings;
    struct map by_hash;
};

int64_t names_intern(struct names *names, const char *string, size_t length);
void names_free(struct names *names);
