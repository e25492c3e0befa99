// Lists of rocTX ranges. Each is a path in a tree of names, so one number stands for it; 0 is the empty path.
#pragma once

#include "containers.h"

// legend.py reads these.
struct path {
    int32_t parent;
    int32_t name;
};

struct paths {
    ARRAY(struct path) nodes; // Path n is at n - 1.
    struct map by_parent_and_name;
    struct map joined;
};

int32_t paths_extend(struct paths *paths, int32_t parent, int32_t name);
int32_t paths_join(struct paths *paths, int32_t outer, int32_t inner);
void paths_free(struct paths *paths);
