/* How far each queue has got, and what a GPU had in hand when it faulted. docs/format.md describes the events.
 *
 * The core's thread looks at the queues twice a second, so a launch does nothing for it.
 */
#pragma once

/* After the hooks that make queues, which it wraps. */
void progress_attach(void);
void progress_detach(void);
