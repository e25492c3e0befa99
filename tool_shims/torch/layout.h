/* PyTorch's observers, as ATen/record_function.h declares them. They are no stable interface, so each release is
 * served only if the header that it ships still reads so. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#define TORCH_ADD_GLOBAL_CALLBACK "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE"
#define TORCH_NAME_OF_FUNCTION "_ZNK2at14RecordFunction4nameEv"

enum { TORCH_FUNCTION = 0, TORCH_BACKWARD_FUNCTION = 1, TORCH_USER_SCOPE = 7, TORCH_SCOPES = 10 };

struct torch_function;
struct torch_context;

/* The table of a class whose only virtual function is its destructor. */
struct torch_destructors {
    void (*destroy)(struct torch_context *), (*destroy_and_free)(struct torch_context *);
};

struct torch_callback {
    /* It returns a unique_ptr, for which the caller passes a place. */
    struct torch_context **(*start)(struct torch_context **result, const struct torch_function *);
    void (*end)(const struct torch_function *, struct torch_context *);
    double sampling_probability;
    bool scopes[TORCH_SCOPES];
    bool needs_inputs, needs_outputs, needs_ids;
};

/* Null if the above holds for this libtorch_cpu.so, and else the reason. */
const char *torch_layout_mismatch(const char *library);
