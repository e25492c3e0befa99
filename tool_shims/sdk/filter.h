/* Chooses the dispatches that get counters or a thread trace. See ctf_plugin/recording/collection.py. */
#pragma once
#include "sdk/kernels.h"

void filter_read(void);
bool filter_allows_gpu(int32_t gpu);
/* Call it once for each dispatch: it counts them. */
bool filter_chooses(struct kernel *kernel, int32_t gpu, uint64_t dispatch_id);
