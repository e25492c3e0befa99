/* The part of roctracer that takes HIP's records, after its roctracer.cpp: before HIP 7.2's advance notice, or with
 * KNOWS_NOTICE after it. */
#include <dlfcn.h>
#include <stdint.h>

static int on_event(uint32_t domain, uint32_t operation, volatile const uint32_t *record) {
#ifdef KNOWS_NOTICE
    if ((uintptr_t)record == 1) return 0;
#endif
    return record && *record != domain;
}

int roctracer_open_pool(const void *properties) { return 0; }

int roctracer_enable_domain_activity(uint32_t domain) {
    void (*set_callback)(void *) =
        dlsym(dlopen("libamdhip64.so", RTLD_LAZY | RTLD_NOLOAD), "hipRegisterTracerCallback");
    set_callback(on_event);
    return 0;
}
