#include "runtime/faults.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/ctf.h"
#include "runtime/agents.h"
#include "runtime/traced_queue.h"

enum { MEMORY_FAULT = 0, HARDWARE_EXCEPTION = 1, QUEUE_SAW_MEMORY_FAULT = 43 };
enum { MAX_NAMED = 4, MAX_NAME_LENGTH = 100 };

/* hsa_amd_event_t. Only a memory fault has an address. */
struct hsa_system_event {
    uint32_t type;
    hsa_handle agent;
    uint64_t address;
};

struct suspects {
    hsa_handle agent;
    const struct hsa_queue *queue; /* null for all of the agent's */
    size_t count;
    struct ctf_text text;
};

static void add_suspect(const struct completion *completion, void *data) {
    struct suspects *suspects = data;
    const struct ctf_kernel_event_begin *kernel = &completion->work.kernel;
    if (completion->work.form != CTF_AS_KERNEL_EVENT || completion->agent != suspects->agent) return;
    if ((suspects->queue && suspects->queue->id != kernel->queue_id) || suspects->count++ >= MAX_NAMED) return;
    bool has_name = kernel->kernel_name && *kernel->kernel_name;
    ctf_text_printf(&suspects->text, "%s%.*s (queue %" PRIu32 ", dispatch %" PRIu64 ")",
                    suspects->count > 1 ? ", " : "", MAX_NAME_LENGTH,
                    has_name ? kernel->kernel_name : "a kernel with no name", kernel->queue_id, kernel->dispatch_id);
}

static void report(const char *fault, hsa_handle agent, const struct hsa_queue *queue) {
    struct suspects suspects = {.agent = agent, .queue = queue};
    ctf_text_init(&suspects.text);
    completions_visit_oldest(add_suspect, &suspects);
    if (suspects.count > MAX_NAMED) ctf_text_printf(&suspects.text, " and %zu more", suspects.count - MAX_NAMED);
    ctf_notify("process %d had %s on GPU %d; in flight: %s", getpid(), fault, agent_id_of(agent),
               suspects.count ? suspects.text.chars : "no traced kernel");
    ctf_text_free(&suspects.text);
}

/* Success would tell HSA that the fault is dealt with, and cancel its message, core dump and abort. */
static hsa_status on_system_event(const struct hsa_system_event *event, void *unused) {
    (void)unused;
    char fault[64];
    if (event->type == MEMORY_FAULT) {
        (void)snprintf(fault, sizeof fault, "a memory fault at 0x%" PRIx64, event->address);
        report(fault, event->agent, NULL);
    } else if (event->type == HARDWARE_EXCEPTION) {
        report("a hardware exception", event->agent, NULL);
    }
    return HSA_ERROR;
}

void faults_attach(void) { hsa.amd_register_system_event_handler(on_system_event, NULL); }

/* Never freed: a queue can outlive our record of it. Programs have few different ones. */
static struct handler {
    hsa_error_handler *run;
    void *data;
    struct handler *next;
} *_Atomic handlers;

static void on_queue_error(hsa_status status, struct hsa_queue *proxy, void *data) {
    const struct handler *handler = data;
    const struct traced_queue *queue = traced_queue_of(proxy);
    char fault[64];
    (void)snprintf(fault, sizeof fault, "HSA's queue error 0x%" PRIx32, status);
    if (queue && status == QUEUE_SAW_MEMORY_FAULT) report("a memory fault", queue->agent, NULL);
    else if (queue && status > HSA_INFO_BREAK) report(fault, queue->agent, proxy);
    handler->run(status, proxy, handler->data);
}

void faults_watch_queue(hsa_error_handler **on_error, void **data) {
    /* HSA then uses a handler of its own, which we could not call. */
    if (!*on_error) return;
    struct handler *handler = handlers;
    while (handler && (handler->run != *on_error || handler->data != *data)) handler = handler->next;
    if (!handler) {
        if (!(handler = malloc(sizeof *handler))) return;
        *handler = (struct handler){*on_error, *data, handlers};
        while (!atomic_compare_exchange_weak(&handlers, &handler->next, handler)) continue;
    }
    *on_error = on_queue_error;
    *data = handler;
}
