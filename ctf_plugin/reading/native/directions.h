// The direction that a call asks a copy to have. HIP 6 and 7 report a small copy to or from pinned memory as
// one from device to device, and so do traces of this tracer's first release.
#pragma once

#include "event.h"

// The name of a kind of copy, or 0 if neither the function's name nor its arguments tell.
int32_t asked_direction(const struct event *event);

// Whether a copy of this kind has a direction. A fill has none.
bool is_direction(const char *kind);
