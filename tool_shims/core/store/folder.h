/* Makes a trace's folder. */
#pragma once
#include "core/store/trace.h"

/* The folder appears whole, under the first name that is free or belongs to the same job. */
bool ctf_folder_create(struct ctf_trace *trace, const struct ctf_trace_settings *settings);
