#include "paths.h"

#include <stdlib.h>

// A program that forgets its pops nests without end. legend.py gives no more than these innermost names.
enum { MOST_NAMES = 64 };

int32_t paths_extend(struct paths *paths, int32_t parent, int32_t name) {
    const struct key key = {parent, name};
    const size_t known = map_get(&paths->by_parent_and_name, key);
    if (known != NOWHERE) {
        return (int32_t)known;
    }
    *APPEND(paths->nodes) = (struct path){parent, name};
    map_put(&paths->by_parent_and_name, key, paths->nodes.count);
    return (int32_t)paths->nodes.count;
}

int32_t paths_join(struct paths *paths, int32_t outer, int32_t inner) {
    if (!outer || !inner) {
        return outer ? outer : inner;
    }
    const struct key key = {outer, inner};
    const size_t known = map_get(&paths->joined, key);
    if (known != NOWHERE) {
        return (int32_t)known;
    }
    int32_t names[MOST_NAMES];
    size_t count = 0;
    for (int32_t path = inner; path; path = paths->nodes.items[path - 1].parent) {
        if (count == MOST_NAMES) {
            return inner;
        }
        names[count++] = paths->nodes.items[path - 1].name;
    }
    while (count) {
        outer = paths_extend(paths, outer, names[--count]);
    }
    map_put(&paths->joined, key, (size_t)outer);
    return outer;
}

void paths_free(struct paths *paths) {
    free(paths->nodes.items);
    free(paths->by_parent_and_name.slots);
    free(paths->joined.slots);
}
