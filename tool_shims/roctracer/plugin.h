/* The front end on roctracer's plugin interface. Every record arrives late, on one of roctracer's threads. */
#pragma once
#include <roctracer/roctracer_plugin.h>

#include "core/ctf.h"

/* `name_of` is roctracer_op_string. */
void calls_attach(__typeof__(roctracer_op_string) *name_of);
void calls_write_hip(const roctracer_record_t *record, const void *data);
void calls_write_hsa(const roctracer_record_t *record, const void *data);

void operations_attach(void);
void operations_write(const roctracer_record_t *record);

/* Records of kernels lag behind a synchronisation, and roctracer stops listening at exit. */
void lag_note_launch(void);
void lag_note_dispatch(void);
void lag_wait_at_exit(__typeof__(roctracer_flush_activity) *flush);
void lag_finish(void);

/* roctracer counts from 1 in every process, as does the core for the domains that it is not given. */
uint64_t unique_correlation_id(uint64_t roctracers);
