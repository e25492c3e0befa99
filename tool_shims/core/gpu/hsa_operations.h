/* The GPU work that is seen at HSA's level, on its way to the merger. */
#pragma once
#include "ctf_schema.h"

enum ctf_operation_kind ctf_copy_kind(bool from_gpu, bool to_gpu);

/* Fills in the event's `op_id`. */
void ctf_record_hsa_operation(struct ctf_hsa_op_begin *copy, uint64_t begin, uint64_t end);
void ctf_record_kernel(const struct ctf_kernel_event_begin *kernel, uint64_t begin, uint64_t end);
