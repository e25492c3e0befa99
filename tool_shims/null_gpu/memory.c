/* Device memory is a range of the device's file, which the runtime maps at the GPU's own address. */
#include <errno.h>
#include <pthread.h>

#include "null_gpu/driver.h"

enum { MAX_PINNED = 4096, PAGE_BYTES = 4096 };

/* Host memory that the GPU sees at another address. */
static struct pinned {
    uint64_t handle, gpu_address, host_address, size;
} pinned[MAX_PINNED];
static unsigned pinned_count;
static uint64_t next_offset = FIRST_ALLOCATION_OFFSET;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int pin(const struct kfd_ioctl_alloc_memory_of_gpu_args *args) {
    if (pinned_count == MAX_PINNED) return ENOMEM;
    pinned[pinned_count++] = (struct pinned){args->handle, args->va_addr, args->mmap_offset, args->size};
    return 0;
}

int allocate_memory(struct kfd_ioctl_alloc_memory_of_gpu_args *args) {
    int error = 0;
    pthread_mutex_lock(&lock);
    args->handle = next_offset;
    next_offset += (args->size + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
    if (!(args->flags & KFD_IOC_ALLOC_MEM_FLAGS_USERPTR)) args->mmap_offset = args->handle;
    else if (args->mmap_offset != args->va_addr) error = pin(args);
    pthread_mutex_unlock(&lock);
    return error;
}

int free_memory(uint64_t handle) {
    pthread_mutex_lock(&lock);
    for (unsigned i = 0; i < pinned_count; i++)
        if (pinned[i].handle == handle) pinned[i] = pinned[--pinned_count];
    pthread_mutex_unlock(&lock);
    return 0;
}

void *host_address(const uint32_t words[2]) {
    uint64_t gpu = words[0] | (uint64_t)words[1] << 32, host = gpu;
    pthread_mutex_lock(&lock);
    for (const struct pinned *range = pinned; range < pinned + pinned_count; range++)
        if (gpu - range->gpu_address < range->size) host = range->host_address + (gpu - range->gpu_address);
    pthread_mutex_unlock(&lock);
    return (void *)host;
}

static void reset_in_child(void) {
    pthread_mutex_init(&lock, NULL);
    pinned_count = 0;
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, reset_in_child); }
