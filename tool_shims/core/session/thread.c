#include "core/session/thread.h"

#include <stdlib.h>
#include <unistd.h>

#include "core/base/fork.h"
#include "core/session/process.h"
#include "core/store/files.h"

enum { IDS_PER_BLOCK = 4096 };

_Thread_local struct ctf_thread *ctf_current_thread __attribute__((tls_model("initial-exec")));

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ctf_thread *all_threads, *idle_threads;
static pthread_key_t exit_key;

static void release(void *thread) {
    if (thread != ctf_current_thread) return; /* It was the parent's, before a fork. */
    ctf_current_thread = NULL;
    pthread_mutex_lock(&lock);
    ((struct ctf_thread *)thread)->next_idle = idle_threads;
    idle_threads = thread;
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void create_exit_key(void) { pthread_key_create(&exit_key, release); }

static struct ctf_thread *new_thread(const struct ctf_origin *origin) {
    struct ctf_thread *thread = calloc(1, sizeof *thread);
    if (!thread) return NULL;
    for (enum ctf_stream_type type = 0; type < CTF_STREAM_TYPES; type++)
        ctf_stream_init(&thread->streams[type], origin, type);
    thread->next = all_threads;
    all_threads = thread;
    return thread;
}

struct ctf_thread *ctf_adopt_thread(void) {
    struct ctf_caller caller = ctf_save_caller();
    const struct ctf_origin *origin = ctf_origin();
    pthread_mutex_lock(&lock);
    struct ctf_thread *thread = idle_threads;
    if (thread) idle_threads = thread->next_idle;
    else thread = new_thread(origin);
    pthread_mutex_unlock(&lock);
    if (thread) {
        thread->id = (uint32_t)gettid();
        thread->hip_correlation_id = 0;
        thread->hip_call = NULL;
        pthread_setspecific(exit_key, thread);
    } else {
        ctf_lose(CTF_HIP_API, CTF_LOSS_REASON_NO_MEMORY, 2);
    }
    ctf_restore_caller(caller);
    return ctf_current_thread = thread;
}

void ctf_take_more_ids(struct ctf_thread *thread) {
    thread->next_id = atomic_fetch_add(&ctf_origin()->trace->next_id, IDS_PER_BLOCK);
    thread->id_limit = thread->next_id + IDS_PER_BLOCK;
}

void ctf_lose(enum ctf_stream_type type, enum ctf_loss_reason reason, uint64_t events) {
    (void)type;
    ctf_trace_lose(ctf_origin()->trace, reason, events);
}

void ctf_lose_end(const struct ctf_thread *thread, enum ctf_stream_type type) {
    ctf_lose(type, thread->is_writing ? CTF_LOSS_REASON_TOO_DEEP : thread->streams[type].failure, 1);
}

/* For the end of a call that was under way at the fork: the parent records that. */
static bool refuse(struct ctf_writer *writer, size_t size, uint64_t time) {
    (void)writer, (void)size, (void)time;
    return false;
}

CTF_AFTER_FORK(forget_threads) {
    for (struct ctf_thread *thread = all_threads; thread; thread = thread->next) {
        for (struct ctf_stream *stream = thread->streams; stream < thread->streams + CTF_STREAM_TYPES; stream++) {
            ctf_stream_abandon(stream);
            stream->writer.grow = refuse;
        }
    }
    pthread_mutex_init(&lock, NULL);
    all_threads = idle_threads = ctf_current_thread = NULL;
}
