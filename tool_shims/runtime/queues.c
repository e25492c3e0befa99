#include "runtime/queues.h"

#include <stdlib.h>

#include "core/ctf.h"
#include "runtime/agents.h"
#include "runtime/dispatches.h"
#include "runtime/kernel_symbols.h"
#include "runtime/pacing.h"

enum { COOPERATIVE_QUEUE = 2, COMPUTE_ENGINE = 0, NORMAL_PRIORITY = 1, REQUEST_VERSION = 1 };

/* hsa_amd_queue_create_desc_t, for a compute engine. */
struct hsa_queue_request {
    uint16_t version, placement;
    uint8_t engine, reserved[3];
    uint32_t bytes, priority;
    void *on_error, *data;
    struct hsa_queue *queue;
    const uint32_t *cu_mask;
    uint32_t type, scratch_bytes, cu_mask_bits, reserved_too[9];
};

CTF_MAP(queues, struct traced_queue *);

static struct traced_queue *find(const struct hsa_queue *queue) {
    struct traced_queue *traced = NULL;
    queues_get((uintptr_t)queue, &traced);
    return traced;
}

static bool intercept(struct hsa_queue *queue, hsa_handle agent) {
    /* Producers reserve places before there is room, so more can be claimed than the queue holds. */
    size_t owner_count = 2 * (size_t)queue->size;
    struct traced_queue *traced = calloc(1, sizeof *traced + owner_count * sizeof *traced->owners);
    if (!traced || !queues_put((uintptr_t)queue, traced)) {
        free(traced);
        ctf_notify("out of memory: a queue has no kernel events");
        return false;
    }
    traced->agent = agent;
    traced->agent_id = (uint32_t)agent_id_of(agent);
    traced->id = (uint32_t)queue->id;
    traced->owner_count = owner_count;
    traced->size = queue->size;
    hsa.amd_profiling_set_profiler_enabled(queue, 1);
    return hsa.amd_queue_intercept_register(queue, dispatches_intercept, traced) == HSA_OK;
}

static hsa_status create_intercepted(hsa_handle agent, uint32_t size, uint32_t type, void *on_error, void *data,
                                     uint32_t scratch_bytes, uint32_t lds_bytes, struct hsa_queue **queue) {
    hsa_status status =
        hsa.amd_queue_intercept_create(agent, size, type, on_error, data, scratch_bytes, lds_bytes, queue);
    if (status == HSA_OK) intercept(*queue, agent);
    return status;
}

static bool can_intercept(hsa_handle agent, uint32_t type) {
    /* The runtime shares one such queue among its users, and would free it with the first interceptor. */
    if (type == COOPERATIVE_QUEUE) ctf_notify("cooperative launches have no kernel events; --hip-trace shows them");
    return type != COOPERATIVE_QUEUE && agent_id_of(agent) != AGENT_HOST;
}

static hsa_status destroy(struct hsa_queue *queue) {
    struct traced_queue *traced = NULL;
    queues_take((uintptr_t)queue, &traced);
    hsa_status status = hsa.queue_destroy(queue);
    if (traced) completions_close_line(&traced->line);
    free(traced);
    return status;
}

/* A rocprofiler-sdk tool, such as PyTorch's profiler, sees only the queues that the SDK makes. If it traces
 * kernels, those are intercepted already and take a second interceptor. */
static bool join_the_sdks_queue(hsa_handle agent, uint32_t size, uint32_t type, void *on_error, void *data,
                                uint32_t scratch_bytes, uint32_t lds_bytes, struct hsa_queue **queue) {
    if (!strstr(ctf_library_path((void *)hsa.queue_create), "librocprofiler-sdk") ||
        hsa.queue_create(agent, size, type, on_error, data, scratch_bytes, lds_bytes, queue) != HSA_OK)
        return false;
    if (intercept(*queue, agent)) return true;
    destroy(*queue);
    return false;
}

static hsa_status create(hsa_handle agent, uint32_t size, uint32_t type, void *on_error, void *data,
                         uint32_t scratch_bytes, uint32_t lds_bytes, struct hsa_queue **queue) {
    if (!can_intercept(agent, type))
        return hsa.queue_create(agent, size, type, on_error, data, scratch_bytes, lds_bytes, queue);
    if (join_the_sdks_queue(agent, size, type, on_error, data, scratch_bytes, lds_bytes, queue)) return HSA_OK;
    return create_intercepted(agent, size, type, on_error, data, scratch_bytes, lds_bytes, queue);
}

static hsa_status create_as_requested(hsa_handle agent, struct hsa_queue_request *request) {
    if (request->engine != COMPUTE_ENGINE || !can_intercept(agent, request->type))
        return hsa.amd_queue_create(agent, request, 1);
    if (request->placement) {
        ctf_notify("queues in device memory have no kernel events; --hip-trace shows their kernels");
        return hsa.amd_queue_create(agent, request, 1);
    }
    hsa_status status =
        create_intercepted(agent, request->bytes / sizeof(struct hsa_packet), request->type, request->on_error,
                           request->data, request->scratch_bytes, UINT32_MAX, &request->queue);
    if (status == HSA_OK && request->priority != NORMAL_PRIORITY)
        status = hsa.amd_queue_set_priority(request->queue, request->priority);
    if (status == HSA_OK && request->cu_mask_bits)
        status = hsa.amd_queue_cu_set_mask(request->queue, request->cu_mask_bits, request->cu_mask);
    return status;
}

static hsa_status create_several(hsa_handle agent, struct hsa_queue_request *requests, uint32_t count) {
    if (!requests || !count) return hsa.amd_queue_create(agent, requests, count);
    if (requests->version != REQUEST_VERSION) {
        ctf_notify("queues that are requested in format %u have no kernel events", requests->version);
        return hsa.amd_queue_create(agent, requests, count);
    }
    hsa_status first_error = HSA_OK;
    for (uint32_t i = 0; i < count; i++) {
        hsa_status status = create_as_requested(agent, &requests[i]);
        if (first_error == HSA_OK) first_error = status;
    }
    return first_error;
}

static hsa_status keep_profiling(struct hsa_queue *queue, int enable) {
    return hsa.amd_profiling_set_profiler_enabled(queue, enable || find(queue));
}

static uint64_t claim(const struct hsa_queue *queue, uint64_t first_index, uint64_t count) {
    struct traced_queue *traced = find(queue);
    if (!traced || !count || count > traced->owner_count) return first_index;
    dispatches_claim(traced, first_index, count);
    pacing_wait_at_ring_end(traced, first_index, count);
    return first_index;
}

#define CLAIMING(order) \
    static uint64_t claim_##order(const struct hsa_queue *queue, uint64_t count) { \
        return claim(queue, hsa.queue_add_write_index_##order(queue, count), count); \
    }
CLAIMING(scacq_screl)
CLAIMING(scacquire)
CLAIMING(relaxed)
CLAIMING(screlease)

void queues_attach(void) {
    if (!completions_start()) return;
    kernel_symbols_attach();
    HSA_HOOK(queue_create, create);
    HSA_HOOK(amd_queue_intercept_create, create_intercepted);
    HSA_HOOK(amd_queue_create, create_several);
    HSA_HOOK(queue_destroy, destroy);
    HSA_HOOK(amd_profiling_set_profiler_enabled, keep_profiling);
    HSA_HOOK(queue_add_write_index_scacq_screl, claim_scacq_screl);
    HSA_HOOK(queue_add_write_index_scacquire, claim_scacquire);
    HSA_HOOK(queue_add_write_index_relaxed, claim_relaxed);
    HSA_HOOK(queue_add_write_index_screlease, claim_screlease);
}
