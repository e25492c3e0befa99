#include "core/kernel_names.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#include "core/map.h"
#include "core/options.h"

/* The demangler keeps its work on the stack, and a huge symbol overflows it. */
enum { MAX_DEMANGLED_SYMBOL = 2048 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ctf_map names;

static char *demangle(const char *symbol) {
    if (strncmp(symbol, "_Z", 2) != 0 || strlen(symbol) > MAX_DEMANGLED_SYMBOL) return NULL;
    /* The runtime has loaded it, though perhaps in local scope. */
    void *library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
    char *(*cxa_demangle)(const char *, char *, size_t *, int *) =
        dlsym(library ? library : RTLD_DEFAULT, "__cxa_demangle");
    char *name = cxa_demangle ? cxa_demangle(symbol, NULL, NULL, NULL) : NULL;
    if (library) dlclose(library);
    return name;
}

/* Where the last word of `name` ends, before any parameters, template arguments or tags. */
static size_t skip_brackets_backwards(const char *name) {
    size_t end = strlen(name);
    for (int depth = 0; end && (depth || strchr(")>] ", name[end - 1])); end--)
        depth += !!strchr(")>]", name[end - 1]) - !!strchr("(<[", name[end - 1]);
    return end;
}

/* `void at::fill<float>(int)` becomes `fill`. */
static void cut_to_basename(char *name) {
    size_t end = skip_brackets_backwards(name);
    size_t start = end;
    while (start && !strchr(" :", name[start - 1])) start--;
    if (start == end) return;
    memmove(name, name + start, end - start);
    name[end - start] = '\0';
}

static char *readable(const char *symbol, size_t length) {
    /* HSA names a kernel by its descriptor. */
    if (length > 3 && strcmp(symbol + length - 3, ".kd") == 0) length -= 3;
    char *name = strndup(symbol, length);
    char *demangled = name ? demangle(name) : NULL;
    if (demangled) {
        free(name);
        name = demangled;
    }
    if (name && ctf_options.basenames) cut_to_basename(name);
    return name;
}

const char *ctf_kernel_name(const char *symbol) {
    if (!symbol) return "";
    size_t length = strlen(symbol);
    uint64_t key = ctf_hash(symbol, length);
    pthread_mutex_lock(&lock);
    const struct ctf_map_value *known = ctf_map_find(&names, key);
    char *name = known ? known->pointer : NULL;
    pthread_mutex_unlock(&lock);
    if (name) return name;
    /* Unlocked, because dlopen waits for constructors, and one of them may launch a kernel. */
    name = readable(symbol, length);
    if (!name) return "";
    pthread_mutex_lock(&lock);
    ctf_map_put(&names, key, (struct ctf_map_value){.pointer = name});
    pthread_mutex_unlock(&lock);
    return name;
}

void ctf_kernel_names_after_fork(void) {
    pthread_mutex_init(&lock, NULL);
    names = (struct ctf_map){0};
}
