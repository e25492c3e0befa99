#include "torch/layout.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Without spaces and comments. */
static const char *const DECLARATIONS[] = {
    "RecordScope:uint8_t{FUNCTION=0,BACKWARD_FUNCTION,TORCHSCRIPT_FUNCTION,KERNEL_FUNCTION_DTYPE,CUSTOM_CLASS,"
    "BUILD_FEATURE,LITE_INTERPRETER,USER_SCOPE,STATIC_RUNTIME_OP,STATIC_RUNTIME_MODEL,NUM_SCOPES",
    "structObserverContext{virtual~ObserverContext()=default;protected:ObserverContext()=default;};",
    "RecordFunctionCallback{public:usingStartCallback=std::unique_ptr<ObserverContext>(*)(constRecordFunction&);"
    "usingEndCallback=void(*)(constRecordFunction&,ObserverContext*);",
    "private:StartCallbackstart_;EndCallbackend_;doublesampling_prob_=1.0;"
    "std::array<bool,static_cast<size_t>(RecordScope::NUM_SCOPES)>scopes_={};"
    "boolneeds_inputs_=false;boolneeds_outputs_=false;boolneeds_ids_=false;};",
    "constchar*name()const;",
};

static char *read_header(const char *library) {
    const char *slash = strrchr(library, '/');
    char *path, *text = NULL;
    size_t size = 0;
    if (!slash || asprintf(&path, "%.*s/../include/ATen/record_function.h", (int)(slash - library), library) < 0)
        return NULL;
    FILE *file = fopen(path, "re");
    free(path);
    if (!file) return NULL;
    bool is_read = getdelim(&text, &size, '\0', file) > 0;
    (void)fclose(file);
    if (is_read) return text;
    free(text);
    return NULL;
}

static void keep_only_code(char *text) {
    char *kept = text;
    while (*text) {
        if (text[0] == '/' && text[1] == '/') text += strcspn(text, "\n");
        else if (isspace((unsigned char)*text)) text++;
        else *kept++ = *text++;
    }
    *kept = '\0';
}

const char *torch_layout_mismatch(const char *library) {
#if !defined(__x86_64__)
    return "only on x86-64 can C return what its observers must";
#endif
    char *header = read_header(library);
    if (!header) return "it has no ../include/ATen/record_function.h, by which to check its observers' layout";
    keep_only_code(header);
    bool is_known = true;
    for (size_t i = 0; i < sizeof DECLARATIONS / sizeof *DECLARATIONS; i++)
        is_known &= !!strstr(header, DECLARATIONS[i]);
    free(header);
    return is_known ? NULL : "this release has observers of a layout that ctf-plugin does not know";
}
