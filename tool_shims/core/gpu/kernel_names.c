#include "core/gpu/kernel_names.h"

#include <stdlib.h>

#include "core/base/libraries.h"
#include "core/base/map.h"
#include "core/session/options.h"

/* The demangler keeps its work on the stack, and a huge symbol overflows it. */
enum { MAX_DEMANGLED_SYMBOL = 2048 };

CTF_INHERITED_MAP(names, char *);

static char *demangle(const char *symbol) {
    if (strncmp(symbol, "_Z", 2) != 0 || strlen(symbol) > MAX_DEMANGLED_SYMBOL) return NULL;
    /* The runtime has loaded it, though perhaps in local scope. */
    char *(*cxa_demangle)(const char *, char *, size_t *, int *) = ctf_find_loaded_function("__cxa_demangle", NULL);
    return cxa_demangle ? cxa_demangle(symbol, NULL, NULL, NULL) : NULL;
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
    char *demangled = name && !ctf_options.mangled ? demangle(name) : NULL;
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
    char *name = NULL;
    if (!names_get(key, &name) && (name = readable(symbol, length))) names_put(key, name);
    return ctf_or_empty(name);
}
