/* HIP's GPU work, from its submission to its record. */
#pragma once
#include "core/ctf.h"

/* `key` is what HIP will put in the record as its correlation id. */
void hip_activity_expect(uint64_t key, uint64_t correlation_id, const char *kernel_name);
/* False if the record was not expected. Else `first` is the correlation id, `second` a time before the
 * submission, and `pointer` the name. */
bool hip_activity_take(uint64_t key, struct ctf_map_value *expected);

void hip_activity_write(const struct ctf_hip_record *record, uint64_t correlation_id, const char *kernel_name,
                        uint64_t submit_time);
