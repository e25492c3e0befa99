/* The raw thread trace on disk, as ctf_plugin/converting/thread_trace/raw_files.py reads it. */
#pragma once
#include "sdk/sdk.h"

/* One stretch of thread trace, named after its first dispatch. */
struct capture {
    uint64_t dispatch_id, begin, buffer_size;
    uint64_t full_engines; /* a bit each */
    const char *kernel_name;
};

/* Returns whether the launcher named a folder. */
bool raw_files_open(void);
void raw_files_keep_code_object(const rocprofiler_callback_tracing_code_object_load_data_t *object);
void raw_files_append(const struct capture *capture, int32_t gpu, int64_t engine, const void *data, size_t size);
void raw_files_write_notes(const struct capture *capture, int32_t gpu);
