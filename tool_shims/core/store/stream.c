#include "core/store/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "core/base/fork.h"
#include "core/store/files.h"

/* Windows double up to this size, so a short stream makes a small file. */
enum { MAX_WINDOW = 256 << 10, PAGES_PER_WRITE = MAX_WINDOW / CTF_PAGE_SIZE };
/* A thousand threads that start at once must not take the program's last descriptors. */
enum { MAX_OPEN_FILES = 8 };
static const uint32_t PACKET_MAGIC = 0xc1fc1fc1;
static const uint64_t RETRY_PAUSE = 20 * CTF_MILLISECOND;

static _Atomic int open_files;
static pthread_mutex_t buffered_lock = PTHREAD_MUTEX_INITIALIZER;
static struct ctf_stream *buffered_streams;

void ctf_empty_page(union ctf_page *page, const struct ctf_origin *origin, enum ctf_stream_type type, uint64_t time) {
    memset(page, 0, sizeof *page);
    page->packet = (struct ctf_packet){
        .magic = PACKET_MAGIC,
        .stream_type = type,
        .packet_size = sizeof *page * 8,
        .content_size = sizeof page->packet * 8,
        .timestamp_begin = time,
        .timestamp_end = time,
        .pid = origin->pid,
        .rank = origin->rank,
    };
}

void ctf_stream_report_failure(struct ctf_trace *trace, int error) {
    ctf_trace_notify(trace, "cannot write to %s: %s; the program goes on, and lost events are counted", trace->path,
                     strerror(error));
}

/* ---- buffered windows ---- */

static void copy_out(struct ctf_stream *stream) {
    const struct ctf_packet *live = stream->writer.packet;
    uint64_t content_size = atomic_load_explicit(&live->content_size, memory_order_acquire);
    uint64_t events = *stream->writer.events;
    uint64_t used = content_size / 8;
    if (used == stream->copied) return;
    union ctf_page page;
    ctf_empty_page(&page, &stream->origin, stream->type, live->timestamp_begin);
    page.packet.packet_size = stream->window_size * 8;
    int fd = ctf_file_open(stream->origin.trace, stream->name, O_WRONLY);
    /* The pages must be one packet before events cover their headers. */
    bool written = fd >= 0 && (stream->copied > sizeof *live ||
                               ctf_file_write(fd, &page, sizeof page.packet, stream->window_offset));
    page.packet.content_size = content_size;
    page.packet.timestamp_end = live->timestamp_end;
    written = written &&
              ctf_file_write(fd, (const uint8_t *)live + stream->copied, used - stream->copied,
                             stream->window_offset + stream->copied) &&
              ctf_file_write(fd, &page, sizeof page.packet, stream->window_offset);
    if (written) {
        stream->copied = used;
        stream->events_copied = events;
    } else {
        ctf_stream_report_failure(stream->origin.trace, errno);
    }
    ctf_file_close(fd);
}

static void *open_buffer(struct ctf_stream *stream, size_t size, const union ctf_page *page) {
    ctf_trace_notify(stream->origin.trace,
                     "the file system of %s refuses shared mappings (%s): events are copied out at the flush "
                     "rate instead, and a kill loses the newest",
                     stream->origin.trace->path, strerror(errno));
    void *window = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (window != MAP_FAILED) memcpy(window, page, sizeof page->packet);
    return window;
}

static void list_buffered(struct ctf_stream *stream) {
    pthread_mutex_lock(&buffered_lock);
    stream->is_buffered = true;
    stream->copied = sizeof(struct ctf_packet);
    stream->events_copied = *stream->writer.events;
    stream->next_buffered = buffered_streams;
    buffered_streams = stream;
    pthread_mutex_unlock(&buffered_lock);
}

static void unlist_buffered(struct ctf_stream *stream) {
    pthread_mutex_lock(&buffered_lock);
    copy_out(stream);
    if (stream->copied != stream->writer.packet->content_size / 8)
        ctf_trace_lose(stream->origin.trace, CTF_LOSS_REASON_WRITE_FAILED,
                       *stream->writer.events - stream->events_copied);
    struct ctf_stream **link = &buffered_streams;
    while (*link != stream) link = &(*link)->next_buffered;
    *link = stream->next_buffered;
    stream->is_buffered = false;
    pthread_mutex_unlock(&buffered_lock);
}

void ctf_streams_flush(void) {
    pthread_mutex_lock(&buffered_lock);
    for (struct ctf_stream *stream = buffered_streams; stream; stream = stream->next_buffered) copy_out(stream);
    pthread_mutex_unlock(&buffered_lock);
}

/* ---- growing the file ---- */

static int create_file(struct ctf_stream *stream) {
    char stem[CTF_STREAM_NAME_SIZE - 16];
    (void)snprintf(stem, sizeof stem, stream->type == CTF_KFD_API ? "%u_%s_%d" : "%u_%s", stream->origin.pid,
                   ctf_stream_names[stream->type].stream, gettid());
    /* Lower numbers may belong to other threads, or to an earlier program with this pid. */
    for (unsigned number = 0;; number++) {
        (void)snprintf(stream->name, sizeof stream->name, "%s_%u", stem, number);
        int fd = ctf_file_open(stream->origin.trace, stream->name, O_RDWR | O_CREAT | O_EXCL);
        if (fd >= 0) return fd;
        stream->name[0] = '\0';
        if (errno != EEXIST) return -1;
    }
}

static bool append_pages(int fd, uint64_t offset, size_t size, union ctf_page *page) {
    struct iovec pages[PAGES_PER_WRITE];
    for (size_t i = 0; i < PAGES_PER_WRITE; i++) pages[i] = (struct iovec){page, sizeof *page};
    if (!ctf_file_may_reach(offset + size)) return false;
    for (size_t done = 0; done < size;) {
        size_t count = (size - done) / sizeof *page;
        errno = ENOSPC; /* for a write that stops inside a page */
        ssize_t written =
            pwritev(fd, pages, count < PAGES_PER_WRITE ? (int)count : PAGES_PER_WRITE, (off_t)(offset + done));
        if (written < 0 && errno == EINTR) continue;
        if (written <= 0 || (size_t)written % sizeof *page) return false;
        done += (size_t)written;
    }
    return true;
}

static bool map_window(struct ctf_stream *stream, int fd, size_t size, uint64_t time) {
    struct stat file;
    if (fstat(fd, &file)) return false;
    union ctf_page page;
    ctf_empty_page(&page, &stream->origin, stream->type, time);
    void *window = MAP_FAILED;
    bool is_mapped = false;
    if (append_pages(fd, (uint64_t)file.st_size, size, &page)) {
        window = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, file.st_size);
        is_mapped = window != MAP_FAILED;
        if (!is_mapped) window = open_buffer(stream, size, &page);
    }
    if (window == MAP_FAILED) {
        int error = errno;
        (void)!ftruncate(fd, file.st_size); /* Trace Compass stops at an empty packet. */
        errno = error;
        return false;
    }
#ifdef MADV_POPULATE_WRITE
    madvise(window, size, MADV_POPULATE_WRITE); /* One call is cheaper than a fault on each page. */
#endif
    stream->window_offset = (uint64_t)file.st_size;
    stream->window_size = size;
    stream->writer.packet = window;
    stream->writer.at = (uint8_t *)window + sizeof page.packet;
    stream->writer.end = (uint8_t *)window + size;
    atomic_store(&stream->writer.packet->packet_size, size * 8);
    if (!is_mapped) list_buffered(stream);
    return true;
}

static bool open_window(struct ctf_stream *stream, size_t size, uint64_t time) {
    struct ctf_trace *trace = stream->origin.trace;
    if (atomic_fetch_add(&trace->size, size) + size > trace->max_size) {
        trace->size -= size;
        stream->failure = CTF_LOSS_REASON_SIZE_LIMIT;
        return false;
    }
    while (open_files++ >= MAX_OPEN_FILES) {
        open_files--;
        usleep(100);
    }
    bool is_new = !stream->name[0];
    int fd = is_new ? create_file(stream) : ctf_file_open(trace, stream->name, O_RDWR);
    bool opened = fd >= 0 && map_window(stream, fd, size, time);
    if (!opened && is_new && fd >= 0) {
        ctf_file_remove(trace, stream->name);
        stream->name[0] = '\0';
    }
    ctf_file_close(fd);
    open_files--;
    if (opened) return true;
    trace->size -= size;
    stream->failure = CTF_LOSS_REASON_WRITE_FAILED;
    return false;
}

static bool next_window(struct ctf_stream *stream, size_t event_size, uint64_t time) {
    struct ctf_trace *trace = stream->origin.trace;
    size_t needed = (sizeof(struct ctf_packet) + event_size + CTF_PAGE_SIZE - 1) / CTF_PAGE_SIZE * CTF_PAGE_SIZE;
    size_t wanted = stream->window_size < MAX_WINDOW / 2 ? stream->window_size * 2 : MAX_WINDOW;
    ctf_stream_close(stream);
    if (!stream->writer.events) stream->writer.events = &ctf_trace_new_tally(trace, stream->type, 0)->written;
    if ((wanted > needed && open_window(stream, wanted, time)) || open_window(stream, needed, time)) return true;
    if (stream->failure == CTF_LOSS_REASON_WRITE_FAILED) ctf_stream_report_failure(trace, errno);
    else ctf_trace_notify(trace, "the trace has reached --max-size; the program goes on, and lost events are counted");
    stream->retry_time = ctf_system_time() + RETRY_PAUSE;
    return false;
}

static bool grow(struct ctf_writer *writer, size_t size, uint64_t time) {
    struct ctf_stream *stream = (struct ctf_stream *)writer;
    if (size > CTF_MAX_EVENT_SIZE) {
        ctf_trace_lose(stream->origin.trace, CTF_LOSS_REASON_NO_MEMORY, 1);
        return false;
    }
    struct ctf_caller caller = ctf_save_caller();
    bool grown = ctf_system_time() >= stream->retry_time && next_window(stream, size, time);
    if (!grown) ctf_trace_lose(stream->origin.trace, stream->failure, 1);
    ctf_restore_caller(caller);
    return grown;
}

void ctf_stream_init(struct ctf_stream *stream, const struct ctf_origin *origin, enum ctf_stream_type type) {
    *stream = (struct ctf_stream){.writer.grow = grow, .origin = *origin, .type = type};
}

void ctf_stream_abandon(struct ctf_stream *stream) {
    void *window = stream->writer.packet;
    stream->writer.packet = NULL;
    stream->writer.at = stream->writer.end = NULL;
    /* The fence keeps a child, forked just now, from unmapping what has taken the window's place. */
    atomic_signal_fence(memory_order_seq_cst);
    if (window) munmap(window, stream->window_size);
}

void ctf_stream_close(struct ctf_stream *stream) {
    if (stream->is_buffered) unlist_buffered(stream);
    ctf_stream_abandon(stream);
}

CTF_AFTER_FORK(forget_streams) {
    open_files = 0;
    buffered_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    buffered_streams = NULL;
}
