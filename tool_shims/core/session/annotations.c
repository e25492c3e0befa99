#include "core/session/annotations.h"

#include "core/session/thread.h"

bool ctf_annotate(enum ctf_annotation_kind kind, uint64_t range_id, const char *message) {
    struct ctf_thread *thread = ctf_thread();
    if (!thread || !(thread = ctf_start_writing(thread, CTF_ROCTX))) return false;
    struct ctf_annotation annotation = {kind, thread->id, range_id, message};
    bool written =
        ctf_write_annotation(&thread->streams[CTF_ROCTX].writer, ctf_clock_read(&thread->clock), &annotation);
    ctf_stop_writing(thread);
    return written;
}
