/* One stream file, valid at every instant.
 *
 * The file grows only by pages that are each an empty packet. One store then makes them a single packet,
 * and events are serialised straight into a shared mapping of it. What the process has stored is in the
 * kernel's hands, so no way of dying loses it.
 *
 * One thread at a time may write, and its times must not go back.
 */
#pragma once
#include "core/store/trace.h"
#include "core/store/writer.h"

enum { CTF_PAGE_SIZE = 4096, CTF_STREAM_NAME_SIZE = 64, CTF_NO_RANK = -1 };

struct ctf_origin {
    struct ctf_trace *trace;
    uint32_t pid;
    int32_t rank;
};

union ctf_page {
    struct ctf_packet packet;
    uint8_t bytes[CTF_PAGE_SIZE];
};

struct ctf_stream {
    struct ctf_writer writer;
    struct ctf_origin origin;
    enum ctf_stream_type type;
    char name[CTF_STREAM_NAME_SIZE]; /* If set before the first event, that file is appended to. */
    uint64_t window_offset, window_size;
    uint64_t retry_time;
    enum ctf_loss_reason failure;
    /* Where the file system refuses shared mappings, the window is private memory that is copied out. */
    bool is_buffered;
    uint64_t copied, events_copied;
    struct ctf_stream *next_buffered;
};

void ctf_stream_init(struct ctf_stream *stream, const struct ctf_origin *origin, enum ctf_stream_type type);
void ctf_stream_close(struct ctf_stream *stream);
/* Copies out every buffered window. */
void ctf_streams_flush(void);

/* In a forked child: lets go of the parent's file without touching it. */
void ctf_stream_abandon(struct ctf_stream *stream);

void ctf_empty_page(union ctf_page *page, const struct ctf_origin *origin, enum ctf_stream_type type, uint64_t time);
void ctf_stream_report_failure(struct ctf_trace *trace, int error);
