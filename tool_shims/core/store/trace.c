#include "core/store/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "core/base/text.h"
#include "core/store/folder.h"

static struct ctf_trace *map_shared(int fd) {
    int flags = MAP_SHARED | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0);
    void *memory = mmap(NULL, sizeof(struct ctf_trace), PROT_READ | PROT_WRITE, flags, fd, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static void init_folder_lock(struct ctf_trace *trace) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&trace->folder_lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

struct ctf_trace *ctf_trace_create(const struct ctf_trace_settings *settings, int *shared_fd) {
    int fd = shared_fd ? memfd_create("ctf-plugin", MFD_CLOEXEC) : -1;
    bool has_memory = !shared_fd || (fd >= 0 && ftruncate(fd, sizeof(struct ctf_trace)) == 0);
    struct ctf_trace *trace = has_memory ? map_shared(fd) : NULL;
    if (trace) {
        trace->owner = (uint32_t)getpid();
        trace->has_launcher = settings->has_launcher;
        trace->is_live = settings->clock_frequency == 0;
        trace->start_time = trace->is_live ? ctf_system_time() : settings->start_time;
        trace->max_size = settings->max_size ? settings->max_size : UINT64_MAX;
        trace->rank = settings->rank;
        /* Trace Compass mixes up equal ids of different processes. */
        trace->next_id = (settings->rank > 0 ? (uint64_t)settings->rank << 40 : 0) + 1;
        init_folder_lock(trace);
        if (ctf_folder_create(trace, settings)) {
            if (shared_fd) *shared_fd = fd;
            return trace;
        }
    }
    int error = errno;
    if (trace) ctf_trace_free(trace);
    if (fd >= 0) close(fd);
    errno = error;
    return NULL;
}

struct ctf_trace *ctf_trace_join(const char *shared_path) {
    /* Once the launcher is gone, its pid and descriptor number may name something else. */
    struct stat file;
    if (stat(shared_path, &file) || file.st_size != sizeof(struct ctf_trace) || file.st_nlink) return NULL;
    int fd = open(shared_path, O_RDWR | O_CLOEXEC);
    if (fd < 0) return NULL;
    struct ctf_trace *trace = map_shared(fd);
    close(fd);
    return trace;
}

void ctf_trace_free(struct ctf_trace *trace) { munmap(trace, sizeof *trace); }

const char *ctf_trace_path(const struct ctf_trace *trace) { return trace->path; }

static uint32_t tallies_in_use(const struct ctf_trace *trace) {
    uint32_t count = trace->tally_count;
    return count < CTF_MAX_TALLIES ? count : CTF_MAX_TALLIES;
}

struct ctf_tally *ctf_trace_new_tally(struct ctf_trace *trace, enum ctf_stream_type type, uint32_t pid) {
    static struct ctf_tally unseen;
    uint32_t index = trace->tally_count++;
    if (index >= CTF_MAX_TALLIES) {
        ctf_trace_notify(trace, "over %d streams were opened: the closing line leaves out the rest", CTF_MAX_TALLIES);
        return &unseen;
    }
    trace->tallies[index].stream_type = type;
    trace->tallies[index].pid = pid;
    return &trace->tallies[index];
}

void ctf_trace_lose(struct ctf_trace *trace, enum ctf_loss_reason reason, uint64_t events) {
    if (!events) return;
    if (!trace->first_loss_time) trace->first_loss_time = trace->is_live ? ctf_system_time() : trace->start_time;
    trace->lost[reason] += events;
}

void ctf_trace_settle(struct ctf_trace *trace, uint32_t pid) {
    for (uint32_t i = 0; i < tallies_in_use(trace); i++) {
        struct ctf_tally *tally = &trace->tallies[i];
        uint32_t owner = tally->pid;
        if (!owner || !tally->waiting) continue;
        bool has_ended = owner == pid || (kill((pid_t)owner, 0) && errno == ESRCH);
        if (has_ended && atomic_exchange(&tally->pid, 0))
            ctf_trace_lose(trace, CTF_LOSS_REASON_NEVER_COMPLETED, tally->waiting);
    }
}

void ctf_trace_notify(struct ctf_trace *trace, const char *format, ...) {
    char text[CTF_NOTICE_SIZE] = "";
    va_list values;
    va_start(values, format);
    (void)vsnprintf(text, sizeof text, format, values);
    va_end(values);
    uint64_t hash = ctf_hash(text, strlen(text)) | 1;
    for (int i = 0; i < CTF_MAX_NOTICES; i++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&trace->notices[i].hash, &found, hash)) {
            memcpy(trace->notices[i].text, text, sizeof text);
            trace->notices[i].ready = true;
            if (!trace->has_launcher) dprintf(STDERR_FILENO, "ctf-plugin: %s\n", text);
            return;
        }
        if (found == hash) return;
    }
}

const char *ctf_trace_notice(const struct ctf_trace *trace, uint32_t index) {
    return index < CTF_MAX_NOTICES && trace->notices[index].ready ? trace->notices[index].text : NULL;
}

uint64_t ctf_trace_written(const struct ctf_trace *trace, enum ctf_stream_type type) {
    uint64_t events = 0;
    for (uint32_t i = 0; i < tallies_in_use(trace); i++)
        if (trace->tallies[i].stream_type == type) events += trace->tallies[i].written;
    return events;
}

uint64_t ctf_trace_lost(const struct ctf_trace *trace, enum ctf_loss_reason reason) { return trace->lost[reason]; }
uint64_t ctf_trace_attached(const struct ctf_trace *trace) { return trace->attached; }
uint64_t ctf_trace_backends(const struct ctf_trace *trace) { return trace->backends; }

const char *ctf_stream_type_name(enum ctf_stream_type type) {
    return type < CTF_STREAM_TYPES ? ctf_stream_names[type].stream : NULL;
}

const char *ctf_loss_reason_name(enum ctf_loss_reason reason) {
    return reason < CTF_LOSS_REASON_COUNT ? ctf_loss_reason_labels[reason] : NULL;
}
