// Which rocTX ranges are open, and which were a short while ago.
//
// A list of open ranges is a path in a tree of names, so one number stands for it; 0 is the empty path.
// A record's `ranges` holds the path of its process's started ranges in the high half, and that of its
// thread's pushed ranges in the low half.
#pragma once

#include "containers.h"

struct path {
    int64_t parent;
    int64_t name;
};

struct paths {
    ARRAY(struct path) nodes;  // Path n is at n - 1.
    struct map by_parent_and_name;
};

struct open_range {
    int64_t name;
    int64_t begin;
    int64_t id;
    int64_t thread_id;
    int64_t outer_ranges;
};

struct range_change {
    int64_t time;
    int64_t path;
};

// The pushed ranges of a thread, or the started ranges of a process.
struct range_set {
    ARRAY(struct open_range) open;
    ARRAY(struct range_change) history;
    int64_t path;
};

// The path at `time`; the empty one if that is too long ago.
int64_t range_set_path_at(const struct range_set *set, int64_t time);
void range_set_free(struct range_set *set);
