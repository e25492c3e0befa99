#include "runtime/hsa_table.h"

enum { NEWEST_KNOWN_MAJOR = 3 };

struct hsa_functions hsa;
struct hsa_function_slots hsa_slots;
static struct hsa_table *tables;

static size_t count_slots(const struct hsa_table *table) {
    return table && table->size > sizeof *table ? (table->size - sizeof *table) / sizeof(void *) : 0;
}

size_t hsa_slot_count(enum hsa_table_id table) {
    return table < count_slots(tables) ? count_slots(tables->slots[table]) : 0;
}

/* HSA 5.5 and 5.6 put slots in the middle of the AMD table. Latest in the table first. */
static const struct {
    size_t at, count, since_table_had;
} INSERTIONS[] = {{49, 3, 51}, {16, 2, 55}};

void **hsa_find_slot(enum hsa_table_id table, size_t index) {
    size_t count = hsa_slot_count(table);
    for (size_t i = 0; table == HSA_AMD_TABLE && i < sizeof INSERTIONS / sizeof *INSERTIONS; i++) {
        if (count >= INSERTIONS[i].since_table_had || index < INSERTIONS[i].at) continue;
        if (index < INSERTIONS[i].at + INSERTIONS[i].count) return NULL;
        index -= INSERTIONS[i].count;
    }
    if (index >= count) return NULL;
    void **slot = &((struct hsa_table *)tables->slots[table])->slots[index];
    /* The tools' table is ours to fill. */
    return *slot || table == HSA_TOOLS_TABLE ? slot : NULL;
}

#define READ_SLOT(table, slot, result, name, parameters) \
    hsa_slots.name = (void *)hsa_find_slot(HSA_##table##_TABLE, slot); \
    hsa.name = hsa_slots.name ? *hsa_slots.name : NULL;

bool hsa_read_tables(struct hsa_table *root) { /* NOLINT(readability-function-cognitive-complexity): a list */
    if (root->major > NEWEST_KNOWN_MAJOR) return false;
    tables = root;
    HSA_FUNCTIONS(READ_SLOT)
    return true;
}
