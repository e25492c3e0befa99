// Which times of a GPU can be believed. HSA gives 0 for a time that it could not read.
#pragma once

#include "containers.h"
#include "stream.h"

struct clocks {
    int64_t *run_begins; // By folder; ABSENT where nothing tells.
};

// `first_of_run` is at the first event of a stream that has no spans, which the host writes when a run begins.
void clocks_learn(struct clocks *clocks, const struct stream *first_of_run);
void clocks_reserve(struct clocks *clocks, size_t folders);
bool clocks_outside_run(const struct clocks *clocks, const struct stream *stream);
void clocks_free(struct clocks *clocks);
