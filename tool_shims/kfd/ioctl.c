/* Calls to the kernel driver. ROCm links its driver library statically, but that still calls ioctl. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/ctf.h"

/* The generator gives the function for unknown requests the id after the last possible one. */
enum { KFD_TYPE = 'K', UNKNOWN = 256, MAX_BLOCK = 1024 };

extern const struct ctf_api kfd_api;

static struct ctf_probe probes[UNKNOWN + 1];
static struct stat driver;
static bool is_attached;
static int (*_Atomic next_ioctl)(int, unsigned long, ...);

static void attach(void) {
    /* Opened rather than only looked at, so that a stand-in driver is recognised too. */
    int fd = open("/dev/kfd", O_RDWR | O_CLOEXEC);
    is_attached = fd >= 0 && fstat(fd, &driver) == 0 && ctf_attach(CTF_KFD_API, CTF_BACKEND_RUNTIME);
    if (fd >= 0) close(fd);
    if (!is_attached) return;
    for (const struct ctf_function *function = kfd_api.functions; function < kfd_api.functions + kfd_api.count;
         function++)
        probes[function->id] = (struct ctf_probe){.name = function->name, .id = function->id, .function = function};
    ctf_enable_probes(&kfd_api, probes, UNKNOWN + 1);
}

static const struct ctf_probe *probe_for(int fd, unsigned long request) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int error = errno;
    pthread_once(&once, attach);
    const struct ctf_probe *probe = &probes[probes[_IOC_NR(request)].name ? _IOC_NR(request) : UNKNOWN];
    struct stat file;
    bool is_traced = is_attached && probe->begin.write && ctf_recording() && fstat(fd, &file) == 0 &&
                     file.st_dev == driver.st_dev && file.st_ino == driver.st_ino;
    errno = error;
    return is_traced ? probe : NULL;
}

/* The program's structure may be older, and so shorter, than our header's. The driver answers a wild pointer with an
 * error, so we must not follow one. */
static void copy_arguments(uint8_t block[MAX_BLOCK], const struct ctf_probe *probe, uint64_t request,
                           const void *argument) {
    size_t size = _IOC_SIZE(request) < MAX_BLOCK ? _IOC_SIZE(request) : MAX_BLOCK;
    if (probe->id == UNKNOWN) memcpy(block, &(uint64_t){(uint32_t)request}, sizeof request);
    else if (ctf_is_readable((uintptr_t)argument, size)) memcpy(block, argument, size);
}

/* Not inlined, so that every other ioctl is spared its frame. */
__attribute__((noinline)) static int trace_request(int fd, unsigned long request, void *argument) {
    const struct ctf_probe *probe = probe_for(fd, request);
    struct ctf_thread *thread = probe ? ctf_thread() : NULL;
    if (!thread) return next_ioctl(fd, request, argument);

    uint8_t block[MAX_BLOCK] = {0};
    struct ctf_call call = {.probe = probe, .arguments = block, .correlation_id = ctf_new_id(thread)};
    copy_arguments(block, probe, request, argument);
    bool has_begun = ctf_begin_call(thread, CTF_KFD_API, &call);
    int result = next_ioctl(fd, request, argument);
    if (has_begun) {
        call.result = result < 0 ? -errno : result;
        copy_arguments(block, probe, request, argument);
        ctf_end_call(thread, CTF_KFD_API, &call);
    }
    return result;
}

/* Ahead of time, as ioctl is called from signal handlers. */
__attribute__((constructor)) static void find_next(void) {
    next_ioctl = (int (*)(int, unsigned long, ...))dlsym(RTLD_NEXT, "ioctl");
}

EXPORT int ioctl(int fd, unsigned long request, ...) {
    if (!next_ioctl) find_next();
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    /* The console's requests have the same letter, and no size. */
    bool may_be_traced = _IOC_TYPE(request) == KFD_TYPE && _IOC_SIZE(request) && !ctf_is_own_thread;
    return may_be_traced ? trace_request(fd, request, argument) : next_ioctl(fd, request, argument);
}
