#include "runtime/hip/signal_uses.h"

#include <stdlib.h>

#include "runtime/hip.h"

/* HSA uses the addresses of signals again, so there are no more entries than signals were ever alive at once. */
enum { CHAINS = 4096, SIGNAL_ALIGNMENT = 128 };
static struct hip_signal_use *_Atomic chains[CHAINS];

CTF_AFTER_FORK(forget_uses) {
    for (size_t i = 0; i < CHAINS; i++)
        if (chains[i]) chains[i] = NULL;
}

static struct hip_signal_use *_Atomic *chain_of(hsa_handle signal) {
    return &chains[signal / SIGNAL_ALIGNMENT % CHAINS];
}

struct hip_signal_use *hip_signal_use(hsa_handle signal) {
    struct hip_signal_use *use = *chain_of(signal);
    while (use && use->signal != signal) use = use->next;
    return use;
}

static struct hip_signal_use *new_use(hsa_handle signal) {
    struct hip_signal_use *use = calloc(1, sizeof *use);
    if (!use) return NULL;
    use->signal = signal;
    use->next = *chain_of(signal);
    while (!atomic_compare_exchange_weak(chain_of(signal), &use->next, use)) continue;
    return use;
}

void hip_signal_use_for(struct hip_work *work, const struct hip_part *part) {
    struct hip_signal_use *use = hip_signal_use(part->signal);
    if (!use && !(use = new_use(part->signal))) return;
    atomic_store_explicit(&use->work_id, 0, memory_order_relaxed);
    atomic_store_explicit(&use->work, work, memory_order_release);
    atomic_store_explicit(&use->queue, part->queue, memory_order_release);
    atomic_store_explicit(&use->index, part->index, memory_order_release);
    atomic_store_explicit(&use->part, work->part_count - 1, memory_order_release);
    atomic_store_explicit(&use->work_id, work->id, memory_order_release);
}

void hip_signal_forget(hsa_handle signal) {
    struct hip_signal_use *use = hip_signal_use(signal);
    if (use) atomic_store_explicit(&use->work_id, 0, memory_order_release);
}

bool hip_signal_purpose(hsa_handle signal, struct hip_signal_purpose *purpose) {
    const struct hip_signal_use *use = hip_signal_use(signal);
    uint64_t id = use ? use->work_id : 0;
    if (!id) return false;
    *purpose = (struct hip_signal_purpose){use->queue, use->index, id};
    return use->work_id == id && use->index == purpose->index;
}
