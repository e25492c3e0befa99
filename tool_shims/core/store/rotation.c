#include "core/store/rotation.h"

#include <sys/mman.h>

#include "core/base/aside.h"
#include "core/store/ring.h"

/* Ranges that are never popped must not hold the whole ring. */
enum { MAX_EARLIER_FILES = 6 };
enum { FILES_PER_KEPT_TIME = 16 };

/* The previous file is kept until this one has filled a window: a stream may go quiet just after a rotation. */
static void set_previous_file(struct ctf_stream *stream, struct ctf_tally *tally) {
    struct ctf_tally *previous = stream->previous_tally;
    if (previous && previous->pid == stream->origin.pid && previous->stream_type == stream->type)
        previous->is_among_the_last = false;
    if (tally) tally->is_among_the_last = true;
    stream->previous_tally = tally;
}

void ctf_stream_end_file(struct ctf_stream *stream) {
    ctf_stream_close(stream);
    if (stream->rotates && stream->tally) ctf_ring_close_file(stream->origin.trace, stream->tally, stream->last_time);
    stream->name[0] = '\0';
    stream->tally = NULL;
}

static void close_earlier_files(void *data) {
    for (struct ctf_stream **link = &((struct ctf_stream *)data)->earlier; *link;) {
        struct ctf_stream *file = *link;
        if (file->open_spans) {
            link = &file->earlier;
            continue;
        }
        *link = file->earlier;
        ctf_stream_end_file(file);
        munmap(file, sizeof *file);
    }
}

void ctf_close_earlier_files(struct ctf_stream *stream) { ctf_aside(close_earlier_files, stream); }

void ctf_abandon_spans(struct ctf_stream *stream) {
    stream->is_writing_an_end = false;
    for (struct ctf_stream *file = stream; file; file = file->earlier) file->open_spans = 0;
    if (stream->earlier) ctf_close_earlier_files(stream);
}

/* Past the limit, the ends of this file's spans go to the file before it. */
static void set_aside_for_ends(struct ctf_stream *stream) {
    int count = 0;
    for (const struct ctf_stream *file = stream->earlier; file; file = file->earlier) count++;
    struct ctf_stream *file = count < MAX_EARLIER_FILES
                                  ? mmap(NULL, sizeof *file, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                                  : MAP_FAILED;
    if (file == MAP_FAILED) {
        if (!stream->earlier) return;
        stream->earlier->open_spans += stream->open_spans;
    } else {
        *file = *stream;
        file->window_size = 0;
        stream->earlier = file;
        stream->tally = NULL;
    }
    stream->open_spans = 0;
}

size_t ctf_rotate_if_due(struct ctf_stream *stream, size_t wanted, uint64_t time) {
    const struct ctf_trace *trace = stream->origin.trace;
    if (stream->is_writing_an_end) return 0;
    uint64_t limit = ctf_ring_file_size(trace);
    struct ctf_tally *tally = stream->name[0] ? stream->tally : NULL;
    bool is_old = tally && trace->ring.time && time > tally->first_time + trace->ring.time / FILES_PER_KEPT_TIME;
    if (tally && stream->file_size < limit && !is_old) {
        set_previous_file(stream, NULL);
        limit -= stream->file_size;
    } else if (tally) {
        set_previous_file(stream, tally);
        if (stream->open_spans) set_aside_for_ends(stream);
        ctf_stream_end_file(stream);
        stream->generation++;
    }
    return wanted < limit ? wanted : limit;
}
