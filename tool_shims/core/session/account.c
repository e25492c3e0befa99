#include "core/session/account.h"

#include <unistd.h>

#include "core/base/aside.h"
#include "core/base/clock.h"
#include "core/base/fork.h"
#include "core/session/window.h"
#include "core/store/lifecycle.h"
#include "core/store/losses.h"
#include "core/store/sink.h"

static const uint64_t PATIENCE = 2 * CTF_SECOND;

static struct {
    _Atomic pid_t pid;
    pthread_mutex_t lock;
    struct ctf_stream stream, pauses; /* The second is for a ring, in which they must age. */
    struct ctf_member *member;
    bool is_paused;
} account;

CTF_AFTER_FORK(forget_account) {
    ctf_stream_disown(&account.stream, false);
    ctf_stream_disown(&account.pauses, false);
    memset(&account, 0, sizeof account);
}

struct entry {
    void (*write)(const void *data);
    const void *data;
};

static void write_locked(void *data) {
    const struct entry *entry = data;
    if (!ctf_lock_within(&account.lock, PATIENCE)) {
        if (entry->data) ctf_lose_events(&account.stream.origin, CTF_LIFECYCLE, CTF_LOSS_REASON_WRITE_FAILED, 1);
        return;
    }
    entry->write(entry->data);
    pthread_mutex_unlock(&account.lock);
}

static void add_entry(void (*write)(const void *), const void *data) {
    if (account.pid && account.pid == getpid()) ctf_aside(write_locked, &(struct entry){write, data});
}

static void write_file(const void *name) {
    ctf_write_stream_file(&account.stream.writer, ctf_system_time(), &(struct ctf_stream_file){name});
}

static void note_file(const char *name) { add_entry(write_file, name); }

static void write_window(const void *unused) {
    (void)unused;
    if (account.is_paused == !ctf_recording()) return;
    account.is_paused = !account.is_paused;
    struct ctf_writer *writer = account.pauses.rotates ? &account.pauses.writer : &account.stream.writer;
    if (account.is_paused) ctf_write_recording_paused(writer, ctf_system_time(), NULL);
    else ctf_write_recording_resumed(writer, ctf_system_time(), NULL);
}

void ctf_account_window(void) { add_entry(write_window, NULL); }

static void write_begin(const void *unused) {
    ctf_lifecycle_begin(&account.stream, false);
    account.member->has_said_its_end = account.is_paused = false;
    write_window(unused);
}

void ctf_account_open(const struct ctf_origin *origin, struct ctf_member *member) {
    ctf_stream_init(&account.stream, origin, CTF_LIFECYCLE);
    ctf_stream_init(&account.pauses, origin, CTF_LIFECYCLE);
    account.pauses.rotates = ctf_is_ring(origin->trace);
    account.member = member;
    write_begin(NULL);
    account.pid = getpid();
    if (!ctf_is_ring(origin->trace)) ctf_on_new_file = note_file;
}

void ctf_account_exec_failed(void) { add_entry(write_begin, NULL); }

static void write_beat(const void *unused) {
    (void)unused;
    account.member->last_alive = ctf_system_time();
    ctf_lifecycle_beat(&account.stream);
}

void ctf_account_beat(void) { add_entry(write_beat, NULL); }

static void write_end(const void *end) {
    if (atomic_exchange(&account.member->has_said_its_end, true)) return;
    uint64_t now = ctf_system_time();
    account.member->last_alive = now;
    ctf_write_process_end(&account.stream.writer, now, end);
    ctf_save_buffered_windows();
}

void ctf_account_end(enum ctf_ending how, int status) {
    add_entry(write_end, &(struct ctf_process_end){(uint8_t)how, status & 0xff});
}
