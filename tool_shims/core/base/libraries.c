#include "core/base/libraries.h"

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <string.h>

struct search {
    const char *prefix, *path;
};

static int match(struct dl_phdr_info *library, size_t size, void *data) {
    (void)size;
    struct search *search = data;
    const char *slash = strrchr(library->dlpi_name, '/');
    if (strncmp(slash ? slash + 1 : library->dlpi_name, search->prefix, strlen(search->prefix)) != 0) return 0;
    search->path = library->dlpi_name;
    return 1;
}

void *ctf_loaded_library(const char *prefix) {
    struct search search = {prefix, NULL};
    return dl_iterate_phdr(match, &search) ? dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

const char *ctf_library_path(const void *address) {
    Dl_info place;
    return dladdr(address, &place) && place.dli_fname ? place.dli_fname : "an unknown file";
}

struct function_search {
    const char *name;
    uintptr_t after; /* 0 once that library has been passed */
    void *found;
};

static const void *dynamic_table(const struct dl_phdr_info *library, const ElfW(Dyn) * entry, ElfW(Sxword) tag) {
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) entry++;
    if (entry->d_tag == DT_NULL) return NULL;
    /* The loader has added the base already, except in a read-only section. */
    return (void *)(entry->d_un.d_ptr + (entry->d_un.d_ptr < library->dlpi_addr ? library->dlpi_addr : 0));
}

/* The symbols among which the name must be: one chain of the GNU hash table, or all in the older table. */
static void find_candidates(const uint32_t *gnu_table, const uint32_t *old_table, const char *name, uint32_t range[2]) {
    range[0] = 0;
    range[1] = !gnu_table && old_table ? old_table[1] : 0;
    if (!gnu_table || !gnu_table[0]) return;
    uint32_t hash = 5381;
    for (; *name; name++) hash = hash * 33 + (uint8_t)*name;
    const uint32_t *buckets = gnu_table + 4 + gnu_table[2] * (sizeof(ElfW(Addr)) / sizeof *gnu_table);
    const uint32_t *chains = buckets + gnu_table[0];
    range[0] = range[1] = buckets[hash % gnu_table[0]];
    while (range[0] && !(chains[range[1]++ - gnu_table[1]] & 1)) continue;
}

static int find_function(struct dl_phdr_info *library, size_t size, void *data) {
    (void)size;
    struct function_search *search = data;
    bool is_skipped = search->after;
    const ElfW(Dyn) *dynamic = NULL;
    for (const ElfW(Phdr) *part = library->dlpi_phdr; part < library->dlpi_phdr + library->dlpi_phnum; part++) {
        uintptr_t start = library->dlpi_addr + part->p_vaddr;
        if (part->p_type == PT_LOAD && search->after && search->after - start < part->p_memsz) search->after = 0;
        if (part->p_type == PT_DYNAMIC) dynamic = (void *)start;
    }
    if (is_skipped || !dynamic) return false;
    const ElfW(Sym) *symbols = dynamic_table(library, dynamic, DT_SYMTAB);
    const char *names = dynamic_table(library, dynamic, DT_STRTAB);
    uint32_t range[2];
    find_candidates(dynamic_table(library, dynamic, DT_GNU_HASH), dynamic_table(library, dynamic, DT_HASH),
                    search->name, range);
    for (uint32_t i = range[0]; symbols && names && i < range[1] && !search->found; i++) {
        bool is_function = symbols[i].st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC;
        if (is_function && strcmp(names + symbols[i].st_name, search->name) == 0)
            search->found = (void *)(library->dlpi_addr + symbols[i].st_value);
    }
    return search->found != NULL;
}

void *ctf_find_loaded_function(const char *name, const void *after) {
    struct function_search search = {name, (uintptr_t)after, NULL};
    dl_iterate_phdr(find_function, &search);
    return search.found;
}
