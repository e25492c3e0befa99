/* The pages of labels in the `metadata` file. Hold the folder's lock.
 *
 * A page ends in a comment that is its free room. A label is written into the comment with a new opening behind it, and
 * then two spaces overwrite the old opening. So the file is valid at every instant, and a name costs no copy of it.
 */
#pragma once
#include "core/store/labels.h"

enum { CTF_LABELS_PER_PAGE = 256 };

/* The first alone needs no lock. A label's number is its page, times the size of a page, plus its value. 0 is none. */
uint32_t ctf_known_label(const char *name);
uint32_t ctf_add_label(struct ctf_trace *trace, const char *name);

/* Pages are made in batches, because that does copy the file. Gives the batch that holds `page`. */
bool ctf_make_label_pages(struct ctf_trace *trace, uint32_t page, uint32_t *first, uint32_t *end);
#define CTF_LABEL_TYPE "names_%u"
