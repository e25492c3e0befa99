/* Makes a chosen dispatch hang, fault or break its queue. docs/testing.md has the settings. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "null_gpu/queues.h"

enum { ILLEGAL_INSTRUCTION = 0x40000000, NS_PER_MILLISECOND = 1000000 };
/* From amd_queue_t's read index to the signal by which the hardware says that the queue has stopped. */
enum { INACTIVE_SIGNAL_OFFSET = 64 };

static uint64_t dispatches;

static struct choice read_choice(const char *name) {
    static const char BY_GRID[] = "grid=";
    const char *text = getenv(name);
    if (text && strncmp(text, BY_GRID, strlen(BY_GRID)) == 0)
        return (struct choice){.grid_x = strtoull(text + strlen(BY_GRID), NULL, 10)};
    return (struct choice){.ordinal = setting(name, 0)};
}

struct mishaps read_mishaps(void) {
    return (struct mishaps){.hang = read_choice("NULLGPU_HANG"),
                            .fault = read_choice("NULLGPU_FAULT"),
                            .queue_error = read_choice("NULLGPU_QUEUE_ERROR"),
                            .hang_ns = setting("NULLGPU_HANG_MS", 0) * NS_PER_MILLISECOND};
}

static bool is_chosen(struct choice choice, uint64_t ordinal, const union aql_packet *packet) {
    return choice.ordinal == ordinal || (choice.grid_x && choice.grid_x == packet->dispatch.grid[0]);
}

static void stop_queue(const struct queue *queue, int64_t reason) {
    struct aql_signal *signal = *(struct aql_signal **)(queue->args.read_pointer_address + INACTIVE_SIGNAL_OFFSET);
    STORE(&signal->value, reason);
    if (signal->event_mailbox) set_event(signal->event_id);
}

bool survives_mishaps(struct queue *queue, const union aql_packet *packet) {
    uint64_t ordinal = __atomic_add_fetch(&dispatches, 1, __ATOMIC_RELAXED);
    bool faults = is_chosen(queue->mishaps.fault, ordinal, packet);
    bool breaks_queue = is_chosen(queue->mishaps.queue_error, ordinal, packet);
    if (!faults && !breaks_queue && !is_chosen(queue->mishaps.hang, ordinal, packet)) return true;
    dprintf(STDERR_FILENO,
            "ctf-plugin: the stand-in driver stops at dispatch %" PRIu64 ", of grid %u and workgroup %u\n", ordinal,
            packet->dispatch.grid[0], packet->dispatch.workgroup[0]);
    if (faults) raise_memory_fault(queue->args.gpu_id, packet->dispatch.arguments ? *packet->dispatch.arguments : 0);
    if (breaks_queue) stop_queue(queue, ILLEGAL_INSTRUCTION);
    uint64_t end = faults || breaks_queue || !queue->mishaps.hang_ns ? UINT64_MAX : now() + queue->mishaps.hang_ns;
    while (now() < end)
        if (!keep_waiting(queue)) return false;
    return true;
}

static void reset_in_child(void) { dispatches = 0; }

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, reset_in_child); }
