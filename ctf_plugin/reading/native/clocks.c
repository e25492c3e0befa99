#include "clocks.h"

#include <stdlib.h>

#include "record.h"

// In nanoseconds. A GPU's clock may be a little behind its host's, and no run lasts three years.
static const uint64_t MOST_BEFORE = UINT64_C(5000000000);
static const uint64_t MOST_AFTER = UINT64_C(100000000000000000);

void clocks_reserve(struct clocks *clocks, size_t folders) {
    clocks->run_begins = allocate((folders + 1) * sizeof *clocks->run_begins);
    for (size_t at = 0; at < folders; at++) {
        clocks->run_begins[at] = ABSENT;
    }
}

void clocks_learn(struct clocks *clocks, const struct stream *first_of_run) {
    int64_t *begin = &clocks->run_begins[first_of_run->folder];
    if (first_of_run->cycles && (*begin == ABSENT || first_of_run->time < *begin)) {
        *begin = first_of_run->time;
    }
}

bool clocks_outside_run(const struct clocks *clocks, const struct stream *stream) {
    const int64_t begin = clocks->run_begins[stream->folder];
    if (begin == ABSENT) {
        return false;
    }
    const uint64_t since = (uint64_t)stream->time - (uint64_t)begin;
    return !stream->cycles || (stream->time < begin ? -since > MOST_BEFORE : since > MOST_AFTER);
}

void clocks_free(struct clocks *clocks) { free(clocks->run_begins); }
