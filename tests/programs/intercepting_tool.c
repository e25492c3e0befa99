/* Another profiler, which makes every queue through HSA's interception. */
#include <stdbool.h>
#include <stdint.h>

struct table {
    uint32_t major, size, step, reserved;
    void *slots[];
};

bool OnLoad(struct table *root) {
    enum { QUEUE_CREATE = 7, INTERCEPT_CREATE = 37, SLOTS_SINCE_5_6 = 55 };
    struct table *core = root->slots[0], *amd = root->slots[1];
    bool is_older = amd->size < sizeof *amd + SLOTS_SINCE_5_6 * sizeof(void *);
    core->slots[QUEUE_CREATE] = amd->slots[INTERCEPT_CREATE - (is_older ? 2 : 0)];
    return true;
}
