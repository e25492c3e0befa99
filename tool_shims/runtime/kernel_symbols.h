/* What is known of a kernel from the code object that it was loaded with. */
#pragma once
#include "ctf_schema.h"
#include "runtime/hsa_table.h"

/* It may be called more than once while HSA starts. */
void kernel_symbols_attach(void);
/* Fills in the name and register counts of `event->kernel_object`. */
void kernel_symbols_describe(struct ctf_kernel_event_begin *event, hsa_handle agent);
