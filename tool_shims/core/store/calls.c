#include "core/store/calls.h"

bool ctf_has_kernel_name(const struct ctf_probe *probe) { return strcmp(probe->name, "hipLaunchKernel") == 0; }

static bool write_formatted(const struct ctf_call_event *event, struct ctf_writer *writer, uint64_t time,
                            const struct ctf_call *call) {
    struct ctf_text text;
    ctf_text_init(&text);
    call->probe->function->format(&text, call);
    struct ctf_call formatted = *call;
    formatted.args = text.chars;
    bool written = event->write(writer, time, &formatted);
    ctf_text_free(&text);
    return written;
}

static bool write_formatted_begin(struct ctf_writer *writer, uint64_t time, const struct ctf_call *call) {
    return write_formatted(&ctf_text_begin, writer, time, call);
}

static bool write_formatted_launch(struct ctf_writer *writer, uint64_t time, const struct ctf_call *call) {
    return write_formatted(&ctf_text_launch_begin, writer, time, call);
}

const struct ctf_function *ctf_find_function(const struct ctf_api *api, const char *name) {
    for (size_t i = 0; i < api->count; i++)
        if (strcmp(api->functions[i].name, name) == 0) return &api->functions[i];
    return NULL;
}

void ctf_choose_events(struct ctf_probe *probe, enum ctf_arguments arguments) {
    const struct ctf_function *function = probe->function;
    bool is_launch = ctf_has_kernel_name(probe);
    if (arguments == CTF_ARGUMENTS_TEXT) {
        probe->begin = is_launch ? ctf_text_launch_begin : ctf_text_begin;
        if (function) probe->begin.write = is_launch ? write_formatted_launch : write_formatted_begin;
    } else if (arguments == CTF_ARGUMENTS_TYPED && function) {
        probe->begin = function->begin;
    } else {
        probe->begin = is_launch ? ctf_bare_launch_begin : ctf_bare_begin;
    }
    if (!function) probe->end = probe->has_result ? ctf_result_end : ctf_bare_end;
    else probe->end = arguments == CTF_ARGUMENTS_NONE ? function->end_without_outputs : function->end;
}
