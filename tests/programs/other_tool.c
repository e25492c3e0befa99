/* Somebody else's preloaded library and HSA tool. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

bool OnLoad(void) { return puts("the other tool was loaded") >= 0; }

/* If our dlsym hid its caller, the next getuid would be this one again. */
uid_t getuid(void) {
    uid_t (*next)(void) = dlsym(RTLD_NEXT, "getuid");
    return next() + 1000;
}
