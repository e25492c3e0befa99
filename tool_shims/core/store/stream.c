#include "core/store/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "core/base/aside.h"
#include "core/base/clock.h"
#include "core/base/fork.h"
#include "core/store/files.h"
#include "core/store/losses.h"
#include "core/store/ring.h"
#include "core/store/rotation.h"
#include "core/store/sink.h"

/* Windows double up to this size, so a short stream makes a small file. */
enum { MAX_WINDOW = 256 << 10, PAGES_PER_WRITE = MAX_WINDOW / CTF_PAGE_SIZE };
/* In a ring, the last bytes of a window are for ends alone. So it is nearly always a begin that finds it full. */
enum { ROOM_FOR_ENDS = 128 };
/* A thousand threads that start at once must not take the program's last descriptors. */
enum { MAX_OPEN_FILES = 8 };
/* This share of --max-size is kept for the lifecycle, so that a full trace still says how it ended. */
enum { LIFECYCLE_SHARE = 32 };
static const uint32_t PACKET_MAGIC = 0xc1fc1fc1;
static const uint64_t RETRY_PAUSE = 20 * CTF_MILLISECOND, PATIENCE_FOR_A_TURN = 5 * CTF_SECOND;

void (*_Atomic ctf_on_new_file)(const char *name);
static _Atomic uint64_t unused_count;
static sem_t turns_at_files;
static _Atomic uint32_t next_numbers[CTF_STREAM_TYPES];

__attribute__((constructor)) static void start_afresh(void) {
    sem_init(&turns_at_files, 0, MAX_OPEN_FILES);
    for (int type = 0; type < CTF_STREAM_TYPES; type++) next_numbers[type] = 0;
    next_numbers[CTF_LIFECYCLE] = CTF_HORIZON_FILE + 1;
}

CTF_AFTER_FORK(forget_files) { start_afresh(); }

void ctf_empty_page(union ctf_page *page, const struct ctf_origin *origin, enum ctf_stream_type type, uint64_t time) {
    memset(page, 0, sizeof *page);
    page->packet = (struct ctf_packet){
        .magic = PACKET_MAGIC,
        .stream_type = type,
        .packet_size = sizeof *page * 8,
        .content_size = ctf_packet_header_size(origin->trace) * 8,
        .timestamp_begin = time,
        .timestamp_end = time,
        .pid = origin->pid,
        .rank = origin->rank,
    };
}

struct ctf_writer ctf_page_writer(union ctf_page *page, const struct ctf_origin *origin, enum ctf_stream_type type,
                                  uint64_t time) {
    ctf_empty_page(page, origin, type, time);
    return (struct ctf_writer){.at = page->bytes + ctf_packet_header_size(origin->trace),
                               .end = page->bytes + sizeof *page,
                               .packet = &page->packet,
                               .events = &unused_count,
                               .grow = ctf_never_grow};
}

void ctf_stream_report_failure(struct ctf_trace *trace, int error) {
    ctf_trace_notify(trace, "cannot write to %s: %s; the program goes on, and lost events are counted", trace->path,
                     strerror(error));
}

/* The first numbers may belong to an earlier program with this pid. */
static int create_file(struct ctf_stream *stream) {
    struct ctf_tally file = {.stream_type = stream->type, .pid = stream->origin.pid, .thread_id = (uint32_t)gettid()};
    /* A ring must never use a name again. */
    bool is_among_many =
        stream->rotates || (stream->origin.trace->is_live && ctf_stream_names[stream->type].is_domain &&
                            !ctf_stream_names[stream->type].thread_id_in_file_name);
    int fd = -1;
    for (uint32_t tried = 0; !tried || (fd < 0 && errno == EEXIST); tried++) {
        file.number = is_among_many ? next_numbers[stream->type]++ : tried;
        ctf_name_file(&file, stream->name);
        fd = ctf_file_open(stream->origin.trace, stream->name, O_RDWR | O_CREAT | O_EXCL);
    }
    if (fd < 0) {
        stream->name[0] = '\0';
        return -1;
    }
    stream->tally->thread_id = file.thread_id;
    stream->tally->number = file.number;
    return fd;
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

struct request {
    struct ctf_stream *stream;
    size_t event_size;
    uint64_t time;
    uint32_t thread_id;
};

static uint8_t *end_of_window(const struct ctf_stream *stream) {
    return (uint8_t *)stream->window + stream->window_size;
}

static void start_packet(struct ctf_writer *writer, struct ctf_packet *packet, const struct request *request) {
    writer->packet = packet;
    writer->at = (uint8_t *)packet + ctf_packet_header_size(writer->trace);
    writer->last_time = request->time;
    writer->thread_id = request->thread_id;
}

static bool append_window(struct ctf_stream *stream, int fd, size_t size, const struct request *request) {
    off_t offset = lseek(fd, 0, SEEK_END);
    if (offset < 0) return false;
    stream->window_offset = (uint64_t)offset;
    stream->window_size = size;
    union ctf_page page;
    ctf_empty_page(&page, &stream->origin, stream->type, request->time);
    page.packet.thread_id = request->thread_id;
    static const struct ctf_sink *const sinks[] = {&ctf_mapped_sink, &ctf_buffered_sink, NULL};
    struct ctf_packet *window = NULL;
    if (append_pages(fd, stream->window_offset, size, &page))
        for (const struct ctf_sink *const *sink = sinks; *sink && !window; sink++)
            window = (stream->sink = *sink)->open(stream, fd, &page);
    if (!window) {
        int error = errno;
        (void)!ftruncate(fd, offset); /* Trace Compass stops at an empty packet. */
        errno = error;
        return false;
    }
    start_packet(&stream->writer, stream->window = window, request);
    stream->writer.end = end_of_window(stream) - (stream->rotates ? ROOM_FOR_ENDS : 0);
    return true;
}

/* A file that has been deleted or cut is given up, and the stream goes on in a new one. */
static int reopen_file(struct ctf_stream *stream) {
    struct ctf_trace *trace = stream->origin.trace;
    int fd = ctf_file_open(trace, stream->name, O_RDWR);
    if (!stream->has_own_file) return fd;
    struct stat file = {0};
    bool is_known = fd >= 0 ? fstat(fd, &file) == 0 : errno == ENOENT && ctf_folder_exists(trace);
    if (!is_known || (uint64_t)file.st_size == stream->file_size) return fd;
    ctf_file_close(fd);
    if ((uint64_t)file.st_size < stream->file_size) ctf_lose_file(trace, stream->tally, (uint64_t)file.st_size);
    ctf_stream_end_file(stream);
    return -1;
}

static bool extend_file(struct ctf_stream *stream, size_t size, const struct request *request) {
    int fd = stream->name[0] ? reopen_file(stream) : -1;
    if (!stream->tally) {
        stream->tally = ctf_new_tally(stream->origin.trace, stream->type, stream->origin.pid);
        stream->tally->first_time = request->time;
        if (stream->rotates) ctf_ring_open_file(stream->origin.trace, stream->tally);
        stream->writer.events = &stream->tally->written;
    }
    bool is_new = !stream->name[0];
    if (is_new) fd = create_file(stream);
    stream->has_own_file |= is_new;
    bool extended = fd >= 0 && append_window(stream, fd, size, request);
    if (extended && stream->has_own_file) stream->tally->size = stream->file_size = stream->window_offset + size;
    if (!extended && is_new && fd >= 0) {
        ctf_file_remove(stream->origin.trace, stream->name);
        stream->name[0] = '\0';
    }
    ctf_file_close(fd);
    return extended;
}

static bool open_window(struct ctf_stream *stream, size_t size, const struct request *request) {
    struct ctf_trace *trace = stream->origin.trace;
    uint64_t limit = trace->max_size - (stream->type == CTF_LIFECYCLE ? 0 : trace->max_size / LIFECYCLE_SHARE);
    bool opened = false;
    stream->failure = CTF_LOSS_REASON_SIZE_LIMIT;
    if (atomic_fetch_add(&trace->size, size) + size <= limit && (ctf_ring_make_room(trace) || !stream->rotates)) {
        stream->failure = CTF_LOSS_REASON_WRITE_FAILED;
        bool has_turn = ctf_wait_for(&turns_at_files, PATIENCE_FOR_A_TURN);
        opened = extend_file(stream, size, request);
        if (has_turn) sem_post(&turns_at_files);
    }
    if (!opened) trace->size -= size;
    return opened;
}

static void next_window(void *data) {
    const struct request *request = data;
    struct ctf_stream *stream = request->stream;
    struct ctf_trace *trace = stream->origin.trace;
    size_t needed = sizeof(struct ctf_packet) + request->event_size + (stream->rotates ? ROOM_FOR_ENDS : 0);
    needed += -needed % CTF_PAGE_SIZE;
    /* One that was left for another thread's sake was not too small. */
    size_t wanted = request->event_size > ctf_room(&stream->writer) ? stream->window_size * 2 : 0;
    if (wanted > MAX_WINDOW) wanted = MAX_WINDOW;
    ctf_stream_close(stream);
    if (stream->rotates) wanted = ctf_rotate_if_due(stream, wanted, request->time);
    if ((wanted > needed && open_window(stream, wanted, request)) || open_window(stream, needed, request)) {
        if (!stream->window_offset && stream->type != CTF_LIFECYCLE && ctf_on_new_file) ctf_on_new_file(stream->name);
        return;
    }
    if (stream->failure == CTF_LOSS_REASON_WRITE_FAILED) ctf_stream_report_failure(trace, errno);
    else
        ctf_trace_notify(trace, "%s; the program goes on, and lost events are counted",
                         ctf_is_ring(trace) ? "--keep is too small for the newest events of every thread"
                                            : "the trace has reached --max-size");
    stream->retry_time = ctf_system_time() + RETRY_PAUSE;
}

/* The rest of the window becomes a packet of another thread. Its header lies in padding until one store ends that. */
static bool split_packet(struct ctf_stream *stream, const struct request *request) {
    struct ctf_writer *writer = &stream->writer;
    size_t alignment = -(uintptr_t)writer->at % _Alignof(struct ctf_packet);
    if (alignment + sizeof *writer->packet + request->event_size > ctf_room(writer) || !stream->sink->may_split)
        return false;
    struct ctf_packet *before = writer->packet;
    struct ctf_packet *packet = memcpy(writer->at + alignment, before, sizeof *before);
    packet->packet_size = (uint64_t)(end_of_window(stream) - (uint8_t *)packet) * 8;
    packet->content_size = sizeof *packet * 8;
    packet->timestamp_end = packet->timestamp_begin = request->time;
    packet->thread_id = request->thread_id;
    before->packet_size = (uint64_t)((uint8_t *)packet - (uint8_t *)before) * 8;
    start_packet(writer, packet, request);
    return true;
}

static void make_room(void *data) {
    const struct request *request = data;
    if (!split_packet(request->stream, request)) next_window(data);
}

static bool grow(struct ctf_writer *writer, size_t size, uint64_t time, uint32_t thread_id) {
    struct ctf_stream *stream = (struct ctf_stream *)writer;
    if (stream->is_writing_an_end && stream->window && thread_id == writer->thread_id &&
        size <= (size_t)(end_of_window(stream) - writer->at)) {
        writer->end = writer->at + size;
        return true;
    }
    if (size > CTF_MAX_EVENT_SIZE) stream->failure = CTF_LOSS_REASON_NO_MEMORY;
    else if (ctf_system_time() >= stream->retry_time)
        ctf_aside(make_room, &(struct request){stream, size, time, thread_id});
    bool has_room = size <= ctf_room(writer) && thread_id == writer->thread_id;
    if (!has_room) ctf_lose_events(&stream->origin, stream->type, stream->failure, 1);
    /* The file may be due to rotate, which the next begin must find out. */
    else if (stream->rotates && stream->is_writing_an_end) writer->end = writer->at + size;
    return has_room;
}

void ctf_stream_init(struct ctf_stream *stream, const struct ctf_origin *origin, enum ctf_stream_type type) {
    bool is_compact = origin->trace->is_compact && ctf_stream_names[type].has_compact_form;
    *stream = (struct ctf_stream){
        .writer = {.is_compact = is_compact, .has_short_headers = is_compact, .grow = grow, .trace = origin->trace},
        .rotates = ctf_is_ring(origin->trace) && ctf_stream_names[type].ages,
        .origin = *origin,
        .type = type};
}

static void unmap_window(struct ctf_stream *stream) {
    void *window = stream->window;
    stream->window = stream->writer.packet = NULL;
    stream->writer.at = stream->writer.end = NULL;
    /* The fence keeps a child, forked just now, from unmapping what has taken the window's place. */
    atomic_signal_fence(memory_order_seq_cst);
    if (window) munmap(window, stream->window_size);
}

void ctf_stream_close(struct ctf_stream *stream) {
    if (!stream->window) return;
    stream->last_time = stream->writer.packet->timestamp_end;
    if (stream->sink->close) stream->sink->close(stream);
    unmap_window(stream);
}

void ctf_stream_disown(struct ctf_stream *stream, bool is_interrupted) {
    for (; stream; stream = stream->earlier) {
        stream->writer.events = &unused_count;
        stream->writer.grow = ctf_never_grow;
        stream->tally = stream->previous_tally = NULL;
        if (!is_interrupted) unmap_window(stream);
        else if (stream->window)
            (void)!mmap(stream->window, stream->window_size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    }
}
