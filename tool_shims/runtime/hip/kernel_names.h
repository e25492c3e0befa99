/* The name of the kernel that a call launches. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

void hip_kernel_names_find_functions(void);

/* From the hip_api_data_t of the calling thread's current call. It is empty where the call does not tell. */
const char *hip_launched_kernel(uint32_t id, const void *data);
