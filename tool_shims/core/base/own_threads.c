#include "core/base/own_threads.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/fork.h"

CTF_THREAD_LOCAL bool ctf_is_own_thread;

static pthread_key_t main_thread_key;
static _Atomic bool main_thread_has_left;
static sigset_t main_threads_mask;
/* Never more than there are, or a thread of the program's would be taken for ours. */
static _Atomic unsigned long running;

static void *run_counted(void *run) {
    ctf_is_own_thread = true;
    running++;
    void *result = ((void *(*)(void *))run)(NULL);
    running--;
    return result;
}

bool ctf_start_thread(void *(*run)(void *), const char *name) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int error = pthread_create(&thread, NULL, run_counted, (void *)run);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        errno = error;
        return false;
    }
    pthread_setname_np(thread, name);
    pthread_detach(thread);
    return true;
}

static void on_main_thread_exit(void *unused) {
    (void)unused;
    pthread_sigmask(SIG_BLOCK, NULL, &main_threads_mask);
    main_thread_has_left = true;
}

__attribute__((constructor)) static void watch_main_thread(void) {
    pthread_key_create(&main_thread_key, on_main_thread_exit);
    if (gettid() == getpid()) pthread_setspecific(main_thread_key, &main_thread_key);
}

/* Whichever thread forked is the child's main thread. */
CTF_AFTER_FORK(watch_forking_thread) {
    running = 0;
    main_thread_has_left = false;
    pthread_setspecific(main_thread_key, &main_thread_key);
}

bool ctf_main_thread_has_left(void) { return main_thread_has_left; }

bool ctf_only_our_threads_are_left(bool *is_known) {
    /* The folder has a link for each thread. The others are its own, its parent's, and the dead main thread's. */
    enum { OTHER_LINKS = 3 };
    unsigned long ours = running;
    struct stat tasks;
    *is_known = stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink > OTHER_LINKS;
    return !*is_known || (tasks.st_nlink <= OTHER_LINKS + ours && ours == running);
}

void ctf_exit_for_the_program(void) {
    pthread_sigmask(SIG_SETMASK, &main_threads_mask, NULL);
    exit(0);
}
