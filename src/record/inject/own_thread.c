#include "record/inject/own_thread.h"

#include <pthread.h>
#include <signal.h>

int own_thread_start(void *(*run)(void *), const char *name)
{
    pthread_t thread;
    sigset_t all, old;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);

    int failure = pthread_create(&thread, NULL, run, NULL);

    pthread_sigmask(SIG_SETMASK, &old, NULL);
    if (!failure) {
        pthread_setname_np(thread, name);
        pthread_detach(thread);
    }
    return failure;
}
