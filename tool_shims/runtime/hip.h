/* The HIP runtime that the program has loaded, which need not be the release of our headers.
 *
 * Ids move between releases, so its functions are matched to the headers' by name.
 */
#pragma once
#include "core/ctf.h"

enum { HIP_MAX_IDS = 1024, HIP_ARGUMENTS_OFFSET = 16 };

enum hip_launch { HIP_NO_LAUNCH, HIP_LAUNCH_BY_POINTER, HIP_LAUNCH_BY_HANDLE, HIP_LAUNCH_UNNAMED };

struct hip_runtime {
    _Atomic bool is_prepared;
    int release;      /* 100 * major + minor */
    size_t data_size; /* of hip_api_data_t, or 0 if that is not known */
    struct ctf_probe probes[HIP_MAX_IDS];
    struct {
        uint8_t launch; /* enum hip_launch */
        bool has_kernel_name;
        uint16_t stream_offset, size_offsets[2]; /* 0 where there is no such argument */
    } work[HIP_MAX_IDS];
};
extern struct hip_runtime hip;

/* Does nothing if HIP is not loaded, or is attached already. */
void hip_attach(void);

/* HIP cannot be asked its version while it starts, so the first call does that. False within that question. */
bool hip_prepare_slowly(void);
static inline bool hip_prepare(void) { return CTF_LIKELY(hip.is_prepared) || hip_prepare_slowly(); }

/* Such a call is followed even if it is filtered out, for the sake of its GPU record. */
static inline bool hip_describes_work(uint32_t id) { return hip.work[id].launch || hip.work[id].size_offsets[0]; }

/* From a call's hip_api_data_t. */
const char *hip_launched_kernel(uint32_t id, const void *data);
uint64_t hip_copied_bytes(uint32_t id, const void *data);

/* The two protocols. Each returns false if this runtime does not have it. */
bool hip_hook_tracer_callback(void *library); /* from 5.3.1 */
bool hip_hook_api_callbacks(void *library);   /* up to 5.3.0 */
