#include "pinned.h"

#include "event.h"

// The number of blocks that begin at or below `address`.
static size_t blocks_up_to(const struct pinned *pinned, uint64_t address) {
    size_t low = 0;
    for (size_t high = pinned->blocks.count; low < high;) {
        const size_t middle = low + ((high - low) / 2);
        const bool is_below = pinned->blocks.items[middle].address <= address;
        low = is_below ? middle + 1 : low;
        high = is_below ? high : middle;
    }
    return low;
}

static void forget(struct pinned *pinned, uint64_t address) {
    const size_t after = blocks_up_to(pinned, address);
    if (after && pinned->blocks.items[after - 1].address == address) {
        struct pinned_block *block = &pinned->blocks.items[after - 1];
        memmove(block, block + 1, (pinned->blocks.count-- - after) * sizeof *block);
    }
}

static void remember(struct pinned *pinned, uint64_t address, uint64_t size) {
    forget(pinned, address);
    const size_t place = blocks_up_to(pinned, address);
    (void)APPEND(pinned->blocks);
    struct pinned_block *block = &pinned->blocks.items[place];
    memmove(block + 1, block, (pinned->blocks.count - 1 - place) * sizeof *block);
    *block = (struct pinned_block){address, size};
}

// Of each group of fields, a function has one.
void pinned_follow(struct pinned *pinned, const struct event *event, uint64_t *size) {
    const uint64_t given = INTEGER(event, ptr) | INTEGER(event, dev_ptr) | INTEGER(event, hostPtr);
    if (event->type->effect == RELEASES) {
        forget(pinned, given);
    } else if (event->type->is_end && given) {
        remember(pinned, given, *size);
    } else if (!event->type->is_end) {
        *size = INTEGER(event, size) | INTEGER(event, sizeBytes);
        if (HAS(event, hostPtr)) {
            remember(pinned, given, *size);
        }
    }
}

bool pinned_lacks_host_end(const struct pinned *pinned, const struct event *event, int32_t direction) {
    const char *kind = event->names->strings.items[direction];
    uint64_t address = 0;
    if (strcmp(kind, "CopyHostToDevice") == 0) {
        address = INTEGER(event, src);
    } else if (strcmp(kind, "CopyDeviceToHost") == 0) {
        address = INTEGER(event, dst);
    }
    const size_t after = blocks_up_to(pinned, address);
    const struct pinned_block *block = after ? &pinned->blocks.items[after - 1] : NULL;
    return address && pinned->sees_allocations && !(block && address - block->address < block->size);
}
