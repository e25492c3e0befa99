// The host memory of a process that a GPU can reach directly. It is known only from typed arguments.
#pragma once

#include "containers.h"

struct event;

struct pinned_block {
    uint64_t address;
    uint64_t size;
};

struct pinned {
    ARRAY(struct pinned_block) blocks; // By address.
    bool sees_allocations;             // Else a filter may hide those that pin.
};

// Take each event of a call that pins or unpins. `size` carries an allocation's from its begin to its end.
void pinned_follow(struct pinned *pinned, const struct event *event, uint64_t *size);

// Whether the arguments of a copy's begin show that its end on the host is in ordinary memory.
bool pinned_lacks_host_end(const struct pinned *pinned, const struct event *event, int32_t direction);
