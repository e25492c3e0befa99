/* Kernel events: every queue that the program makes is one whose packets pass through us.
 * HSA does not let tools into the queues on which it runs its own copies and fills. */
#pragma once

void queues_attach(void);
