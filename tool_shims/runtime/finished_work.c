#include "runtime/finished_work.h"

#include <stdlib.h>

#include "core/ctf.h"

enum { BATCH_SIZE = 256, MAX_WAITING_BATCHES = 128 };

struct batch {
    struct batch *next;
    size_t count;
    struct gpu_work work[BATCH_SIZE];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct batch *oldest, *newest;
static _Atomic size_t batch_count;

CTF_AFTER_FORK(forget_parent) {
    pthread_mutex_init(&lock, NULL);
    oldest = newest = NULL;
    batch_count = 0;
}

static enum ctf_stream_type stream_of(const struct gpu_work *work) {
    return work->kind == WORK_KERNEL ? CTF_KERNEL_EVENTS : CTF_HSA_ACTIVITY;
}

static enum ctf_work unit_of(const struct gpu_work *work) {
    return work->kind == WORK_KERNEL ? CTF_WORK_KERNEL : CTF_WORK_COPY;
}

void finished_work_expect(const struct gpu_work *work) { ctf_expect_work(stream_of(work), unit_of(work), 1); }

static bool make_room(void) {
    if (newest && newest->count < BATCH_SIZE) return true;
    struct batch *batch = malloc(sizeof *batch);
    if (!batch) return false;
    batch->next = NULL;
    batch->count = 0;
    *(newest ? &newest->next : &oldest) = batch;
    newest = batch;
    batch_count++;
    return true;
}

void finished_work_add(const struct gpu_work *work) {
    pthread_mutex_lock(&lock);
    bool has_room = make_room();
    if (has_room) newest->work[newest->count++] = *work;
    pthread_mutex_unlock(&lock);
    if (has_room) return;
    ctf_lose(stream_of(work), CTF_LOSS_REASON_NO_MEMORY, 2);
    ctf_work_arrived(stream_of(work), unit_of(work), 1);
}

static bool record_oldest_batch(void) {
    pthread_mutex_lock(&lock);
    struct batch *batch = oldest;
    if (batch) {
        oldest = batch->next;
        if (!oldest) newest = NULL;
        batch_count--;
    }
    pthread_mutex_unlock(&lock);
    if (!batch) return false;
    for (struct gpu_work *work = batch->work; work < batch->work + batch->count; work++) {
        if (work->kind == WORK_KERNEL) ctf_record_kernel(&work->kernel, work->times.start, work->times.end);
        else ctf_record_hsa_operation(&work->copy, work->times.start, work->times.end);
        ctf_work_arrived(stream_of(work), unit_of(work), 1);
    }
    free(batch);
    return true;
}

void finished_work_record(void) {
    for (size_t left = batch_count; left && record_oldest_batch();) left--;
}

void finished_work_catch_up(void) {
    while (batch_count > MAX_WAITING_BATCHES) record_oldest_batch();
}
