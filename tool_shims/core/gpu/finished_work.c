#include "core/gpu/finished_work.h"

#include <stdlib.h>

#include "core/base/fork.h"
#include "core/gpu/hip_operations.h"
#include "core/gpu/hsa_operations.h"
#include "core/session/housekeeping.h"
#include "core/session/process.h"
#include "core/session/records.h"

enum { BATCH_SIZE = 256, MAX_WAITING_BATCHES = 128 };

struct batch {
    struct batch *next;
    size_t count;
    struct ctf_gpu_work work[BATCH_SIZE];
};

static struct {
    pthread_mutex_t lock;
    struct batch *oldest, *newest;
    _Atomic size_t batches;
    _Atomic bool is_collected;
} waiting;

CTF_AFTER_FORK(forget_finished_work) { memset(&waiting, 0, sizeof waiting); }

static enum ctf_stream_type stream_of(const struct ctf_gpu_work *work) {
    if (work->form == CTF_AS_HIP_OPERATION) return CTF_HIP_ACTIVITY;
    return work->form == CTF_AS_KERNEL_EVENT ? CTF_KERNEL_EVENTS : CTF_HSA_ACTIVITY;
}

static enum ctf_work kind_of(const struct ctf_gpu_work *work) {
    if (work->form == CTF_AS_HIP_OPERATION) return ctf_work_of_hip_operation(&work->operation);
    return work->form == CTF_AS_KERNEL_EVENT ? CTF_WORK_KERNEL : CTF_WORK_COPY;
}

void ctf_expect_gpu_work(const struct ctf_gpu_work *work) {
    if (!CTF_LIKELY(waiting.is_collected)) {
        ctf_start_housekeeping();
        ctf_before_each_flush(ctf_record_finished_work);
        waiting.is_collected = true;
    }
    ctf_expect_work(stream_of(work), kind_of(work), 1);
}

void ctf_lose_gpu_work(const struct ctf_gpu_work *work) {
    ctf_lose(stream_of(work), CTF_LOSS_REASON_NO_MEMORY, CTF_EVENTS_PER_SPAN);
}

static bool make_room(void) {
    if (waiting.newest && waiting.newest->count < BATCH_SIZE) return true;
    struct batch *batch = malloc(sizeof *batch);
    if (!batch) return false;
    batch->next = NULL;
    batch->count = 0;
    *(waiting.newest ? &waiting.newest->next : &waiting.oldest) = batch;
    waiting.newest = batch;
    waiting.batches++;
    return true;
}

void ctf_finish_gpu_work(const struct ctf_gpu_work *work) {
    pthread_mutex_lock(&waiting.lock);
    bool has_room = make_room();
    if (has_room) waiting.newest->work[waiting.newest->count++] = *work;
    pthread_mutex_unlock(&waiting.lock);
    if (has_room) return;
    ctf_lose_gpu_work(work);
    ctf_work_arrived(stream_of(work), kind_of(work), 1);
}

static void record(struct ctf_gpu_work *work) {
    if (work->form == CTF_AS_KERNEL_EVENT) ctf_record_kernel(&work->kernel, work->begin, work->end);
    else if (work->form == CTF_AS_HSA_COPY) ctf_record_hsa_operation(&work->copy, work->begin, work->end);
    else ctf_record_hip_operation(&work->operation, work->begin, work->end);
    ctf_work_arrived(stream_of(work), kind_of(work), 1);
}

static bool record_oldest_batch(void) {
    pthread_mutex_lock(&waiting.lock);
    struct batch *batch = waiting.oldest;
    if (batch) {
        waiting.oldest = batch->next;
        if (!waiting.oldest) waiting.newest = NULL;
        waiting.batches--;
    }
    pthread_mutex_unlock(&waiting.lock);
    if (!batch) return false;
    for (size_t i = 0; i < batch->count; i++) record(&batch->work[i]);
    free(batch);
    return true;
}

void ctf_record_finished_work(void) {
    for (size_t left = waiting.batches; left && record_oldest_batch();) left--;
}

void ctf_catch_up_with_finished_work(void) {
    while (waiting.batches > MAX_WAITING_BATCHES) record_oldest_batch();
}
