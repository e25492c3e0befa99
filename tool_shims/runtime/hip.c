#include "runtime/hip.h"

#include <dlfcn.h>

#include "hip_model.h"

struct hip_runtime hip;

static int (*get_version)(int *version);
static const char *(*name_of_id)(uint32_t id);
static const char *(*name_by_pointer)(const void *host_function, void *stream);
static const char *(*name_by_handle)(const void *function);

static enum hip_launch launch_kind(const char *name) {
    static const struct {
        const char *name;
        enum hip_launch kind;
    } named[] = {
        {"hipLaunchKernel", HIP_LAUNCH_BY_POINTER},
        {"hipExtLaunchKernel", HIP_LAUNCH_BY_POINTER},
        {"hipLaunchCooperativeKernel", HIP_LAUNCH_BY_POINTER},
        {"hipLaunchByPtr", HIP_LAUNCH_BY_POINTER},
        {"hipModuleLaunchKernel", HIP_LAUNCH_BY_HANDLE},
        {"hipExtModuleLaunchKernel", HIP_LAUNCH_BY_HANDLE},
        {"hipHccModuleLaunchKernel", HIP_LAUNCH_BY_HANDLE},
        {"hipLaunchHostFunc", HIP_NO_LAUNCH},
    };
    for (size_t i = 0; i < sizeof named / sizeof *named; i++)
        if (strcmp(named[i].name, name) == 0) return named[i].kind;
    return strstr(name, "Launch") ? HIP_LAUNCH_UNNAMED : HIP_NO_LAUNCH;
}

static void find_work_arguments(const struct ctf_probe *probe) {
    static const struct {
        const char *name;
        uint16_t stream, sizes[2];
    } offsets[] = {HIP_WORK_OFFSETS};
    size_t i = 0;
    while (offsets[i].name && strcmp(offsets[i].name, probe->name) != 0) i++;
    hip.work[probe->id].stream_offset = offsets[i].stream;
    memcpy(hip.work[probe->id].size_offsets, offsets[i].sizes, sizeof offsets[i].sizes);
}

uint64_t hip_copied_bytes(uint32_t id, const void *data) {
    const uint16_t *offsets = hip.work[id].size_offsets;
    if (!offsets[0]) return 0;
    return CTF_LOAD(uint64_t, data, offsets[0]) * (offsets[1] ? CTF_LOAD(uint64_t, data, offsets[1]) : 1);
}

const char *hip_launched_kernel(uint32_t id, const void *data) {
    const void *function = CTF_LOAD(const void *, data, HIP_ARGUMENTS_OFFSET);
    size_t offset = hip.work[id].stream_offset;
    if (function && name_by_pointer && hip.work[id].launch == HIP_LAUNCH_BY_POINTER)
        return ctf_kernel_name(name_by_pointer(function, offset ? CTF_LOAD(void *, data, offset) : NULL));
    if (function && name_by_handle && hip.work[id].launch == HIP_LAUNCH_BY_HANDLE)
        return ctf_kernel_name(name_by_handle(function));
    return "";
}

static size_t data_size_of(int release) {
    static const struct {
        int first, last;
        size_t size;
    } sizes[] = {HIP_DATA_SIZES};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        if (sizes[i].first <= release && release <= sizes[i].last) return sizes[i].size;
    return 0;
}

static void report_mismatch(size_t functions, size_t without_arguments) {
    const char *fix = "Set HIP_PATH to headers of its release; PyTorch's Triton has some in triton/backends/amd";
    const char *library = ctf_library_path((void *)name_of_id);
    if (!hip_api.count)
        ctf_notify("the program runs HIP %d.%d (%s) and no HIP headers were found, so calls have no arguments. %s",
                   hip.release / 100, hip.release % 100, library, fix);
    else if (hip.release != HIP_HEADERS_RELEASE)
        ctf_notify("the program runs HIP %d.%d (%s) but the headers are HIP %d.%d. Functions are matched by name, and "
                   "%zu of %zu have no arguments. %s",
                   hip.release / 100, hip.release % 100, library, HIP_HEADERS_RELEASE / 100, HIP_HEADERS_RELEASE % 100,
                   without_arguments, functions, fix);
}

static void prepare(void) {
    int version = 0;
    get_version(&version);
    hip.release = version / 100000;
    hip.data_size = data_size_of(hip.release);
    size_t functions = 0;
    size_t without_arguments = 0;
    for (struct ctf_probe *probe = hip.probes; probe < hip.probes + HIP_MAX_IDS; probe++) {
        if (!probe->name) continue;
        const struct ctf_function *function = ctf_find_function(&hip_api, probe->name);
        if (function && (function->is_portable || hip.release / 100 == HIP_HEADERS_RELEASE / 100)) {
            probe->function = function;
            find_work_arguments(probe);
        }
        functions++;
        without_arguments += !probe->function;
    }
    report_mismatch(functions, without_arguments);
    ctf_enable_probes(&hip_api, hip.probes, HIP_MAX_IDS);
    for (size_t id = 0; id < HIP_MAX_IDS; id++)
        hip.work[id].has_kernel_name = hip.probes[id].begin.write && ctf_has_kernel_name(&hip.probes[id]);
    hip.is_prepared = true;
}

bool hip_prepare_slowly(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static _Thread_local bool is_preparing;
    if (is_preparing) return false;
    is_preparing = true;
    pthread_once(&once, prepare);
    is_preparing = false;
    return true;
}

static void list_functions(void) {
    for (uint32_t id = 1; id < HIP_MAX_IDS; id++) {
        const char *name = name_of_id(id);
        if (!name || strcmp(name, "unknown") == 0) continue;
        hip.probes[id] = (struct ctf_probe){.name = name, .id = id};
        hip.work[id].launch = launch_kind(name);
    }
}

void hip_attach(void) {
    static atomic_flag is_attached = ATOMIC_FLAG_INIT;
    if (!ctf_wants_domain(CTF_HIP_API, CTF_BACKEND_RUNTIME)) return;
    void *library = ctf_loaded_library("libamdhip64");
    if (!library || atomic_flag_test_and_set(&is_attached)) return;
    get_version = dlsym(library, "hipRuntimeGetVersion");
    name_of_id = dlsym(library, "hipApiName");
    name_by_pointer = dlsym(library, "hipKernelNameRefByPtr");
    name_by_handle = dlsym(library, "hipKernelNameRef");
    if (get_version && name_of_id) {
        if (!ctf_attach(CTF_HIP_API, CTF_BACKEND_RUNTIME)) return;
        ctf_attach(CTF_HIP_ACTIVITY, CTF_BACKEND_RUNTIME);
        list_functions();
        if (hip_hook_tracer_callback(library) || hip_hook_api_callbacks(library)) return;
    }
    ctf_notify("%s has no tracing hooks that this release knows; try --backend sdk",
               ctf_library_path((void *)get_version));
}
