#include "core/store/losses.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "core/store/files.h"
#include "core/store/folder.h"
#include "core/store/stream.h"

/* Readers take losses from the difference between two packets, so an empty one comes first. */
struct file {
    union ctf_page before, after;
};

static void name_hidden(const struct ctf_trace *trace, char name[CTF_STREAM_NAME_SIZE]) {
    (void)snprintf(name, CTF_STREAM_NAME_SIZE, ".losses_%d", trace->rank);
}

bool ctf_losses_reserve(struct ctf_trace *trace) {
    char name[CTF_STREAM_NAME_SIZE];
    name_hidden(trace, name);
    int fd = ctf_file_open(trace, name, O_WRONLY | O_CREAT | O_EXCL);
    bool reserved = fd >= 0 && ctf_file_write(fd, &(struct file){0}, sizeof(struct file), 0);
    ctf_file_close(fd);
    return reserved;
}

static uint64_t total(const struct ctf_trace *trace) {
    uint64_t events = 0;
    for (int reason = 0; reason < CTF_LOSS_REASON_COUNT; reason++) events += trace->lost[reason];
    return events;
}

static void fill(struct file *file, struct ctf_trace *trace) {
    struct ctf_origin origin = {trace, trace->owner, CTF_NO_RANK};
    uint64_t first = trace->first_loss_time;
    ctf_empty_page(&file->before, &origin, CTF_LOSSES, first);
    ctf_empty_page(&file->after, &origin, CTF_LOSSES, first);
    struct ctf_packet *packet = &file->after.packet;
    _Atomic uint64_t events = 0;
    struct ctf_writer writer = {(uint8_t *)(packet + 1), file->after.bytes + CTF_PAGE_SIZE, packet, &events, NULL};
    uint64_t now = trace->is_live ? ctf_system_time() : first;
    for (int reason = 0; reason < CTF_LOSS_REASON_COUNT; reason++) {
        struct ctf_events_lost event = {.reason = (uint8_t)reason, .count = trace->lost[reason], .stream = "-"};
        if (event.count) ctf_write_events_lost(&writer, now, &event);
        packet->events_discarded += event.count;
    }
}

void ctf_losses_publish(struct ctf_trace *trace) {
    if (total(trace) == trace->losses_on_disk) return;
    struct ctf_caller caller = ctf_save_caller();
    int lock = ctf_folder_lock(trace);
    if (lock >= 0) {
        char hidden[CTF_STREAM_NAME_SIZE];
        char visible[CTF_STREAM_NAME_SIZE];
        name_hidden(trace, hidden);
        (void)snprintf(visible, sizeof visible, "%u_losses_0", trace->owner);
        struct file file;
        fill(&file, trace);
        bool is_first = trace->losses_on_disk == 0;
        if (ctf_file_put(trace, is_first ? hidden : visible, &file, sizeof file) &&
            (!is_first || ctf_file_rename(trace, hidden, visible)))
            trace->losses_on_disk = file.after.packet.events_discarded;
        ctf_folder_unlock(trace, lock);
    }
    ctf_restore_caller(caller);
}
