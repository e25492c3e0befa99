#include "runtime/completions.h"

#include <errno.h>
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "core/ctf.h"

enum { SIGNAL_WITHOUT_INTERRUPT = 1 };
/* While the program waits for one of these signals, we look again after a sixteenth of the time so far. */
static const uint64_t MIN_PAUSE = 5 * CTF_MICROSECOND, MAX_PAUSE = 200 * CTF_MICROSECOND;
static const uint64_t IDLE_PAUSE = 10 * CTF_MILLISECOND;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct completion_line *busy_lines;
static struct completion *spare;
static _Atomic size_t to_forward;
static _Atomic bool is_started;
static sem_t work_to_forward;

static void forward(struct completion_line *line, const struct completion *completion) {
    /* The program may ask its own signal for the times, as HIP's events do. */
    hsa_signal_of(completion->original)->start_ticks = hsa_signal_of(completion->signal)->start_ticks;
    hsa_signal_of(completion->original)->end_ticks = hsa_signal_of(completion->signal)->end_ticks;
    hsa.signal_subtract_screlease(completion->original, 1);
    line->to_forward--;
    to_forward--;
}

/* Moves what has ended to the list that ends at `ended`, and returns that list's new end. */
static struct completion **take_ended(struct completion_line *line, struct completion **ended) {
    struct completion *running = NULL;
    for (struct completion **link = &line->first; *link;) {
        struct completion *completion = *link;
        if (running && completion->waits_for_earlier) return ended;
        if (hsa_signal_of(completion->signal)->value > 0) {
            running = completion;
            link = &completion->next;
            continue;
        }
        if (completion->read_times) completion->read_times(completion);
        if (completion->original) forward(line, completion);
        line->length--;
        if (completion->position > line->reached) line->reached = completion->position;
        *link = completion->next;
        completion->next = NULL;
        *ended = completion;
        ended = &completion->next;
    }
    line->last = running;
    return ended;
}

static bool reap(void) {
    struct completion *ended = NULL;
    struct completion **end = &ended;
    pthread_mutex_lock(&lock);
    for (struct completion_line **link = &busy_lines; *link;) {
        end = take_ended(*link, end);
        if ((*link)->first) link = &(*link)->next;
        else *link = (*link)->next;
    }
    pthread_mutex_unlock(&lock);
    if (!ended) return false;
    for (struct completion *completion = ended; completion; completion = completion->next) {
        if (!completion->record) continue;
        completion->record(completion);
        ctf_work_arrived(CTF_KERNEL_EVENTS, CTF_WORK_KERNEL, 1);
    }
    pthread_mutex_lock(&lock);
    *end = spare;
    spare = ended;
    pthread_mutex_unlock(&lock);
    return true;
}

static void collect(void) { reap(); }

static void *poll_signals(void *unused) {
    (void)unused;
    prctl(PR_SET_TIMERSLACK, CTF_MICROSECOND);
    for (uint64_t last_progress = 0;;) {
        if (reap()) last_progress = ctf_system_time();
        if (to_forward) {
            uint64_t pause = MIN_PAUSE + (ctf_system_time() - last_progress) / 16;
            ctf_sleep(pause < MAX_PAUSE ? pause : MAX_PAUSE);
        } else {
            ctf_wait_for(&work_to_forward, IDLE_PAUSE);
            last_progress = ctf_system_time();
        }
    }
    return NULL;
}

/* The program can see a kernel's results before we have passed its completion on, or while we do. */
static hsa_status destroy_signal(hsa_handle signal) {
    if (to_forward) reap();
    return hsa.signal_destroy(signal);
}

static void forget_signals(void) {
    is_started = false;
    busy_lines = NULL;
    spare = NULL;
    to_forward = 0;
}

CTF_AFTER_FORK(forget_parent) {
    pthread_mutex_init(&lock, NULL);
    forget_signals();
}

bool completions_start(void) {
    static bool is_running;
    if (!is_running) {
        sem_init(&work_to_forward, 0, 0);
        is_running = ctf_start_thread(poll_signals, "ctf-completions");
    }
    if (!is_running) {
        ctf_notify("cannot start a thread (%s): kernel events and HSA copies are not traced", strerror(errno));
        return false;
    }
    is_started = true;
    HSA_HOOK(signal_destroy, destroy_signal);
    ctf_before_each_flush(collect);
    return true;
}

void completions_stop(void) {
    reap();
    pthread_mutex_lock(&lock);
    for (struct completion_line *line = busy_lines; line; line = line->next) line->first = line->last = NULL;
    for (struct completion *next = NULL; spare; spare = next) {
        next = spare->next;
        hsa.signal_destroy(spare->signal);
        free(spare);
    }
    forget_signals();
    pthread_mutex_unlock(&lock);
}

struct completion *completion_new(hsa_handle original) {
    if (!is_started) return NULL;
    pthread_mutex_lock(&lock);
    struct completion *completion = spare;
    if (completion) spare = completion->next;
    pthread_mutex_unlock(&lock);
    /* Interrupts are scarce, and the program needs them. */
    if (!completion && (completion = malloc(sizeof *completion)) &&
        hsa.amd_signal_create(1, 0, NULL, SIGNAL_WITHOUT_INTERRUPT, &completion->signal) != HSA_OK) {
        free(completion);
        completion = NULL;
    }
    if (!completion) {
        ctf_lose(CTF_KERNEL_EVENTS, CTF_LOSS_REASON_NO_MEMORY, 2);
        return NULL;
    }
    hsa_signal_of(completion->signal)->value = 1;
    *completion = (struct completion){.signal = completion->signal, .original = original};
    return completion;
}

void completion_watch(struct completion_line *line, struct completion *completion) {
    if (completion->record) ctf_expect_work(CTF_KERNEL_EVENTS, CTF_WORK_KERNEL, 1);
    pthread_mutex_lock(&lock);
    if (line->first) {
        line->last->next = completion;
    } else {
        line->first = completion;
        line->next = busy_lines;
        busy_lines = line;
    }
    line->last = completion;
    line->length++;
    if (completion->original) {
        line->to_forward++;
        if (to_forward++ == 0) sem_post(&work_to_forward);
    }
    pthread_mutex_unlock(&lock);
}

void completions_wait_for(const struct completion_line *line, uint64_t position) {
    while (line->reached < position && line->length && is_started)
        if (!reap()) ctf_sleep(MAX_PAUSE);
}

void completion_discard(struct completion *completion) {
    pthread_mutex_lock(&lock);
    completion->next = spare;
    spare = completion;
    pthread_mutex_unlock(&lock);
}

void completions_close_line(struct completion_line *line) {
    reap();
    pthread_mutex_lock(&lock);
    for (struct completion_line **link = &busy_lines; *link; link = &(*link)->next) {
        if (*link != line) continue;
        *link = line->next;
        to_forward -= line->to_forward;
        break;
    }
    pthread_mutex_unlock(&lock);
}
