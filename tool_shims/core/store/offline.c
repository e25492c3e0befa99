/* Calls that come from files rather than from a runtime, for ctf_plugin.writing. */
#include <stdlib.h>

#include "core/store/merger.h"
#include "core/store/tables.h"

/* The caller keeps `name` alive, and frees the probe with ctf_offline_free. */
struct ctf_probe *ctf_offline_declare(const struct ctf_origin *origin, enum ctf_stream_type type, const char *name,
                                      uint32_t id, bool has_args, bool has_result) {
    struct ctf_probe *probe = malloc(sizeof *probe);
    if (!probe) return NULL;
    *probe = (struct ctf_probe){.name = name, .id = id, .has_result = has_result};
    ctf_choose_events(probe, has_args ? CTF_ARGUMENTS_TEXT : CTF_ARGUMENTS_NONE, false);
    ctf_tables_add_functions(origin, &(struct ctf_api){.stream_type = type}, probe, 1);
    return probe;
}

void ctf_offline_free(struct ctf_probe *probe) { free(probe); }

void ctf_offline_call(struct ctf_merger *merger, const struct ctf_probe *probe, uint64_t begin, uint64_t end,
                      uint32_t thread_id, uint64_t correlation_id, const char *args, int64_t result,
                      const char *kernel_name) {
    struct ctf_call call = {.probe = probe,
                            .correlation_id = correlation_id,
                            .thread_id = thread_id,
                            .result = result,
                            .kernel_name = kernel_name,
                            .args = args};
    struct ctf_writer *record = ctf_merger_open_record(merger);
    probe->begin.write(record, begin, &call);
    probe->end.write(record, end, &call);
    ctf_merger_submit(record);
}
