/* Kernel events: every queue that the program makes is one whose packets pass through us. */
#pragma once

void queues_attach(void);
