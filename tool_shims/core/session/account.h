/* What this process says of itself in the trace. All of these are safe in a signal handler. */
#pragma once
#include "core/store/members.h"

void ctf_account_open(const struct ctf_origin *origin, struct ctf_member *member);

/* The rest do nothing before that, or in a vfork child. */
void ctf_account_beat(void);
/* Says so if recording has been paused or resumed since the last call. */
void ctf_account_window(void);
void ctf_account_end(enum ctf_ending how, int status);
void ctf_account_exec_failed(void);
