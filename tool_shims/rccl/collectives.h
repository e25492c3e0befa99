/* Numbers and records the calls that move data between ranks. Each ends when its kernel has been launched. */
#pragma once
#include "rccl/calls.h"

void collectives_enter(struct rccl_call *call);
void collectives_leave(struct rccl_call *call, int result);
