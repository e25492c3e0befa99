/* One sparse memory file per process stands for /dev/kfd and the render nodes, so mmap needs no help. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "null_gpu/driver.h"

static const off_t DEVICE_SIZE = (off_t)1 << 46;

static struct kept_file device;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void create_device(void) {
    keep_file(&device, memfd_create("nullgpu", MFD_CLOEXEC));
    if (device.inode && ftruncate(device.fd, DEVICE_SIZE)) forget_file(&device);
}

int open_device(void) {
    pthread_mutex_lock(&lock);
    if (!is_still_open(&device)) create_device();
    int fd = device.inode ? fcntl(device.fd, F_DUPFD_CLOEXEC, 0) : -1;
    pthread_mutex_unlock(&lock);
    return fd;
}

enum device_owner device_owner(int fd) {
    struct stat status;
    if (fstat(fd, &status) || status.st_size != DEVICE_SIZE || status.st_nlink) return NOT_THE_DEVICE;
    return is_same_file(&device, &status) ? THIS_PROCESS : ANOTHER_PROCESS;
}

static void reset_in_child(void) {
    pthread_mutex_init(&lock, NULL);
    forget_file(&device);
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, reset_in_child); }
