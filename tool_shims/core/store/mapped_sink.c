#include <sys/mman.h>

#include "core/store/sink.h"

static struct ctf_packet *map_window(struct ctf_stream *stream, int fd, const union ctf_page *page) {
    (void)page;
    size_t size = stream->window_size;
    struct ctf_packet *window = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)stream->window_offset);
    if (window == MAP_FAILED) return NULL;
#ifdef MADV_POPULATE_WRITE
    madvise(window, size, MADV_POPULATE_WRITE); /* One call is cheaper than a fault on each page. */
#endif
    window->packet_size = size * 8;
    return window;
}

const struct ctf_sink ctf_mapped_sink = {.open = map_window, .may_split = true};
