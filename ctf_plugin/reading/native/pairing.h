// Remembers begins until their ends come, and ends until their begins do.
#pragma once

#include "containers.h"
#include "host_tasks.h"
#include "memory.h"
#include "record.h"
#include "schema.h"

enum side { FREE_HALF, BEGIN_HALF, END_HALF };

struct half {
    struct record record;
    enum side side;
    enum subject subject;
    struct key key;
    size_t next;                 // An earlier half with the same key, or the next free one.
    const struct stream *stream; // Of an operation.
    struct thread *thread;       // Of a call.
    struct launch *launch;       // Of a call. Its place may have gone to a later one.
    struct gpu *gpu;             // That an operation keeps busy.
    enum host_task task;         // Of a call.
    bool began_in_hip_copy;
    struct memory_request memory;
    struct text arguments;
};

struct halves {
    ARRAY(struct half) pool;
    size_t first_free;
    size_t newest; // Not yet in the map, since most often the very next event ends it.
    struct map by_key;
};

// Takes the other side's half for `key`, or adds one for this side. `side` of the result tells which.
struct half *halves_meet(struct halves *halves, struct key key, enum side side);
void halves_release(struct halves *halves, struct half *half);
void halves_free(struct halves *halves);
