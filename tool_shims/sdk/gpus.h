/* The host's GPUs, by the index that a trace gives them. */
#pragma once
#include "sdk/sdk.h"

enum { MAX_GPUS = 256, NO_GPU = -1 };

extern const rocprofiler_agent_v0_t *gpus[MAX_GPUS];
extern int32_t gpu_count;

bool gpus_list(void);
int32_t gpu_index(rocprofiler_agent_id_t agent);
