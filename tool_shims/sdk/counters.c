#include <stdlib.h>

#include "sdk/dispatches.h"
#include "sdk/filter.h"
#include "sdk/gpus.h"

#if ROCPROFILER_VERSION_MAJOR == 0
#define rocprofiler_counter_config_id_t rocprofiler_profile_config_id_t
#define rocprofiler_counter_record_t rocprofiler_record_counter_t
#define CREATE_CONFIG SDK(create_profile_config)
#else
#define CREATE_CONFIG SDK(create_counter_config)
#endif

enum { MAX_COUNTERS = 256 };

typedef void counter_visitor(const char *name, const char *block, const char *expression, const char *description);

/* Some counters, as one GPU knows them. */
struct pass {
    const char *const *names;
    size_t count, found;
    rocprofiler_counter_id_t ids[MAX_COUNTERS];
    bool is_derived[MAX_COUNTERS];
    rocprofiler_counter_config_id_t config;
    counter_visitor *visit;
};

static const char *names[MAX_COUNTERS];
static size_t name_count;
static struct pass *passes;
static __typeof__(&rocprofiler_query_record_counter_id) counter_of_instance;

static rocprofiler_status_t find_counters(rocprofiler_agent_id_t agent, rocprofiler_counter_id_t *ids, size_t count,
                                          void *data) {
    (void)agent;
    struct pass *pass = data;
    for (const rocprofiler_counter_id_t *id = ids; id < ids + count; id++) {
        rocprofiler_counter_info_v0_t info = {0};
        if (SDK(query_counter_info)(*id, ROCPROFILER_COUNTER_INFO_VERSION_0, &info)) continue;
        if (pass->visit) pass->visit(info.name, info.block, info.expression, info.description);
        for (size_t i = 0; i < pass->count; i++) {
            if (strcmp(pass->names[i], info.name) != 0) continue;
            pass->ids[i] = *id;
            pass->is_derived[i] = info.is_derived;
            pass->found++;
        }
    }
    return ROCPROFILER_STATUS_SUCCESS;
}

static rocprofiler_status_t prepare(struct pass *pass, int32_t gpu) {
    rocprofiler_status_t status = SDK(iterate_agent_supported_counters)(gpus[gpu]->id, find_counters, pass);
    if (status || !pass->count) return status;
    if (pass->found < pass->count) return ROCPROFILER_STATUS_ERROR_COUNTER_NOT_FOUND;
    return CREATE_CONFIG(gpus[gpu]->id, pass->ids, pass->count, &pass->config);
}

static void on_dispatch(rocprofiler_dispatch_counting_service_data_t data, rocprofiler_counter_config_id_t *config,
                        rocprofiler_user_data_t *unused, void *nothing) {
    (void)unused, (void)nothing;
    if (!dispatches_is_chosen(data.dispatch_info.dispatch_id)) return;
    *config = passes[gpu_index(data.dispatch_info.agent_id)].config;
    if (config->handle) ctf_expect_work(CTF_COUNTERS, CTF_WORK_KERNEL, 1);
}

static void write_value(const rocprofiler_dispatch_counting_service_data_t *data, int32_t gpu, size_t index,
                        double value) {
    struct ctf_writer *record = ctf_open_record(CTF_COUNTERS);
    if (!record) return;
    uint32_t queue = (uint32_t)data->dispatch_info.queue_id.handle;
    uint64_t dispatch = data->dispatch_info.dispatch_id;
    if (passes[gpu].is_derived[index] || !(value >= 0 && value < 0x1p64))
        ctf_write_counter_float(record, data->start_timestamp,
                                &(struct ctf_counter_float){(uint32_t)gpu, queue, dispatch, names[index], value});
    else
        ctf_write_counter(record, data->start_timestamp,
                          &(struct ctf_counter){(uint32_t)gpu, queue, dispatch, names[index], (uint64_t)value});
    ctf_merger_submit(record);
}

/* The SDK gives a value for each instance of a counter's hardware block. Like rocprofv3, we add them up. */
static void on_values(rocprofiler_dispatch_counting_service_data_t data, rocprofiler_counter_record_t *values,
                      size_t count, rocprofiler_user_data_t unused, void *nothing) {
    (void)unused, (void)nothing;
    int32_t gpu = gpu_index(data.dispatch_info.agent_id);
    double sums[MAX_COUNTERS] = {0};
    bool has_value[MAX_COUNTERS] = {0};
    for (const rocprofiler_counter_record_t *value = values; value < values + count; value++) {
        rocprofiler_counter_id_t id = {0};
        counter_of_instance(value->id, &id);
        for (size_t i = 0; i < name_count; i++) {
            if (passes[gpu].ids[i].handle != id.handle) continue;
            sums[i] += value->counter_value;
            has_value[i] = true;
        }
    }
    for (size_t i = 0; i < name_count; i++) {
        if (has_value[i]) write_value(&data, gpu, i, sums[i]);
        else ctf_notify("rocprofiler-sdk gave no value of %s for some kernels", names[i]);
    }
    ctf_work_arrived(CTF_COUNTERS, CTF_WORK_KERNEL, 1);
}

static bool configure(rocprofiler_context_id_t context) {
    static char *list;
    list = ctf_copy_variable("CTF_PLUGIN_COUNTERS");
    for (char *rest = list; rest && name_count < MAX_COUNTERS;) names[name_count++] = strsep(&rest, ",");
    passes = name_count ? calloc((size_t)gpu_count, sizeof *passes) : NULL;
    counter_of_instance = SDK(query_record_counter_id);
    return passes &&
           sdk_check(SDK(configure_callback_dispatch_counting_service)(context, on_dispatch, NULL, on_values, NULL),
                     "counters, which serve one profiler at a time");
}

static void attach(void) {
    if (!ctf_attach(CTF_COUNTERS, CTF_BACKEND_SDK)) return;
    ctf_tables_add_metrics(ctf_origin(), names, name_count);
    for (int32_t gpu = 0; gpu < gpu_count; gpu++) {
        passes[gpu] = (struct pass){.names = names, .count = name_count};
        if (filter_allows_gpu(gpu) && prepare(&passes[gpu], gpu))
            ctf_notify("GPU %d (%s) cannot collect these counters in one pass, and its kernels get none", gpu,
                       gpus[gpu]->name);
    }
}

const struct collector counter_collector = {.configure = configure, .attach = attach};

/* For ctf_plugin/recording/sdk_query.py. Visits every counter of the GPU, if `visit` is not null, and returns
 * null if one pass can collect those named, or else the SDK's reason. */
EXPORT const char *ctf_sdk_try_counters(int32_t gpu, const char *const *wanted, size_t count, counter_visitor *visit) {
    if (count > MAX_COUNTERS) return "too many counters";
    rocprofiler_status_t status = prepare(&(struct pass){.names = wanted, .count = count, .visit = visit}, gpu);
    return status ? SDK(get_status_string)(status) : NULL;
}
