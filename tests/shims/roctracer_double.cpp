// Stands in for roctracer: it hands a plugin the records that a test script describes, in AMD's own structures.
#include <dlfcn.h>
#include <roctracer/roctracer_hip.h>
#include <roctracer/roctracer_hsa.h>
#include <roctracer/roctracer_plugin.h>
#include <roctracer/roctracer_roctx.h>

#include <vector>

#define PLUGIN(name) ((decltype(&roctracer_plugin_##name))dlsym(plugin, "roctracer_plugin_" #name))

static void *plugin;
// Reading it kills the test.
template <typename Target> static Target *const STALE = (Target *)8;

struct Span {
    uint64_t begin, end, correlation_id, thread_id;
};

static void send(uint32_t domain, uint32_t op, const Span *span, const void *data, const char *kernel = nullptr) {
    roctracer_record_t record{};
    record.domain = domain;
    record.op = op;
    record.begin_ns = span->begin;
    record.end_ns = span->end;
    record.thread_id = span->thread_id;
    record.kernel_name = kernel;
    PLUGIN(write_callback_record)(&record, data);
}

extern "C" {

const char *roctracer_op_string(uint32_t domain, uint32_t op, uint32_t) {
    if (domain == ACTIVITY_DOMAIN_HIP_API) return hip_api_name(op);
    return op == HSA_API_ID_hsa_executable_get_symbol_by_name ? "hsa_executable_get_symbol_by_name" : "unknown";
}

roctracer_status_t roctracer_flush_activity() { return ROCTRACER_STATUS_SUCCESS; }

int start(const char *path, uint32_t major) {
    plugin = dlopen(path, RTLD_LAZY);
    return PLUGIN(initialize)(major, ROCTRACER_VERSION_MINOR);
}

void finish() { PLUGIN(finalize)(); }

void allocation(const Span *span, size_t size) {
    hip_api_data_t data{span->correlation_id};
    data.args.hipMalloc = {STALE<void *>, (void *)0xabc000, size};
    send(ACTIVITY_DOMAIN_HIP_API, HIP_API_ID_hipMalloc, span, &data);
}

void launch(const Span *span, const char *symbol) {
    hip_api_data_t data{span->correlation_id};
    send(ACTIVITY_DOMAIN_HIP_API, HIP_API_ID_hipLaunchKernel, span, &data, symbol);
}

void lookup(const Span *span) {
    hsa_api_data_t data{span->correlation_id};
    data.hsa_status_t_retval = HSA_STATUS_SUCCESS;
    data.args.hsa_executable_get_symbol_by_name = {
        {0x77}, STALE<char>, STALE<hsa_agent_t>, STALE<hsa_executable_symbol_t>};
    send(ACTIVITY_DOMAIN_HSA_API, HSA_API_ID_hsa_executable_get_symbol_by_name, span, &data);
}

void annotation(const Span *span, uint32_t op, const char *message) {
    roctx_api_data_t data{};
    data.args.message = message;
    data.args.id = span->correlation_id;
    send(ACTIVITY_DOMAIN_ROCTX, op, span, &data);
}

// One batch: kernels, or without a symbol HSA's copies.
void operations(const Span *spans, size_t count, const char *symbol) {
    std::vector<roctracer_record_t> batch(count);
    for (size_t i = 0; i < count; i++) {
        batch[i].domain = symbol ? ACTIVITY_DOMAIN_HIP_OPS : ACTIVITY_DOMAIN_HSA_OPS;
        batch[i].op = symbol ? (uint32_t)HIP_OP_ID_DISPATCH : (uint32_t)HSA_OP_ID_COPY;
        batch[i].kind = 0x11f0; // OpenCL's command type for a kernel
        batch[i].begin_ns = spans[i].begin;
        batch[i].end_ns = spans[i].end;
        batch[i].correlation_id = spans[i].correlation_id;
        batch[i].kernel_name = symbol;
    }
    PLUGIN(write_activity_records)(batch.data(), batch.data() + count);
}
}
