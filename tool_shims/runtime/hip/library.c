#include "runtime/hip/library.h"

#include <dlfcn.h>

struct hip_library hip_library;

static int describe(struct dl_phdr_info *library, size_t size, void *unused) {
    (void)size, (void)unused;
    if (library->dlpi_name != hip_library.path) return false;
    hip_library.base = library->dlpi_addr;
    hip_library.segments = library->dlpi_phdr;
    hip_library.segment_count = library->dlpi_phnum;
    hip_library.thread_local_module = library->dlpi_tls_modid;
    for (const ElfW(Phdr) *part = library->dlpi_phdr; part < library->dlpi_phdr + library->dlpi_phnum; part++) {
        if (part->p_type == PT_TLS) hip_library.thread_local_size = part->p_memsz;
        if (part->p_type != PT_LOAD || !(part->p_flags & PF_X)) continue;
        if (!hip_library.code_start) hip_library.code_start = library->dlpi_addr + part->p_vaddr;
        hip_library.code_size = library->dlpi_addr + part->p_vaddr + part->p_memsz - hip_library.code_start;
    }
    return true;
}

void hip_library_open(void *handle) {
    const struct link_map *entry = NULL;
    dlinfo(handle, RTLD_DI_LINKMAP, &entry);
    hip_library.handle = handle;
    hip_library.path = entry->l_name;
    dl_iterate_phdr(describe, NULL);
}

void *hip_library_function(const char *name) {
    void *function = dlsym(hip_library.handle, name);
    if (!function) dlerror(); /* or the program would find it */
    return function;
}
