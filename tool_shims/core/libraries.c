#include "core/libraries.h"

#include <dlfcn.h>
#include <link.h>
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
