/* NCCL's functions that move data, for their buffers, which its NVTX payloads lack.
 *
 * This library is preloaded, so a program that links NCCL as a shared library calls these, as
 * PyTorch does. One that has NCCL built in, or looks the functions up with dlsym(), is not seen. */
#include <dlfcn.h>
#include <pthread.h>

#include "base/array.h"
#include "base/map.h"
#include "record/inject/nccl.h"
#include "record/inject/ranges.h"

enum {
    NCCL_INVALID_USAGE = 5
};

typedef int communicator_query(const void *communicator, int *value);

/* The NCCL that one place in the program would have called. */
struct target {
    void *function;
    communicator_query *rank, *size;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct map by_caller; /* and by the name's address */
static ARRAY(struct target) targets;

/* Leaves it loaded, so that a target stays valid. */
static void *module_at(const void *address)
{
    Dl_info module;

    return dladdr(address, &module) ? dlopen(module.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

/* Python keeps an extension's libraries out of the global scope, so that NCCL may be found only
 * through the caller's. After a tail call, only its name is left to go by. */
static struct target target_search(const char *name, const void *caller)
{
    void *function = dlsym(RTLD_NEXT, name), *module;

    if (!function && (module = module_at(caller)) && module != dlopen(NULL, RTLD_LAZY))
        function = dlsym(module, name);
    if (!function && (module = dlopen("libnccl.so.2", RTLD_LAZY | RTLD_NOLOAD)))
        function = dlsym(module, name);
    if (!function || !(module = module_at(function)))
        return (struct target){.function = function};
    return (struct target){function, dlsym(module, "ncclCommUserRank"),
                           dlsym(module, "ncclCommCount")};
}

static struct target target_find(const char *name, const void *caller)
{
    pthread_mutex_lock(&mutex);

    uint32_t index = map_get(&by_caller, (uintptr_t)caller, (uintptr_t)name);
    struct target target = index == NONE ? (struct target){0} : targets.items[index];

    pthread_mutex_unlock(&mutex);
    if (index != NONE || !(target = target_search(name, caller)).function)
        return target;
    pthread_mutex_lock(&mutex);
    if (!array_try_push(&targets, target))
        map_try_put(&by_caller, (uintptr_t)caller, (uintptr_t)name, targets.count - 1);
    pthread_mutex_unlock(&mutex);
    return target;
}

static struct nccl_arguments arguments_of(const struct target *target, const void *send,
                                          const void *receive, const void *communicator,
                                          CUstream stream)
{
    struct nccl_arguments arguments = {(uintptr_t)send, (uintptr_t)receive,
                                       .stream = stream ?: CU_STREAM_LEGACY};

    ranges_mute(true);
    if (!communicator || !target->rank || !target->size ||
        target->rank(communicator, &arguments.rank) || target->size(communicator, &arguments.ranks))
        arguments.ranks = 0;
    ranges_mute(false);
    return arguments;
}

#define UNPACK(...) __VA_ARGS__

/* Defines NAME, whose PARAMETERS are followed by a communicator and a stream. */
/* NOLINTBEGIN(bugprone-macro-parentheses): parameters are declared */
#define INTERPOSE(name, send, receive, parameters, values)                                         \
    int name(UNPACK parameters, void *communicator, CUstream stream);                              \
    int name(UNPACK parameters, void *communicator, CUstream stream)                               \
    {                                                                                              \
        struct target target = target_find(#name, __builtin_return_address(0));                    \
        struct nccl_arguments arguments =                                                          \
            arguments_of(&target, send, receive, communicator, stream);                            \
                                                                                                   \
        if (!target.function)                                                                      \
            return NCCL_INVALID_USAGE;                                                             \
        nccl_arguments_set(&arguments);                                                            \
                                                                                                   \
        int result = ((__typeof__(name) *)target.function)(UNPACK values, communicator, stream);   \
                                                                                                   \
        nccl_arguments_set(NULL);                                                                  \
        return result;                                                                             \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#define BUFFERS const void *from, void *to, size_t count, int type

INTERPOSE(ncclAllReduce, from, to, (BUFFERS, int op), (from, to, count, type, op))
INTERPOSE(ncclAllGather, from, to, (BUFFERS), (from, to, count, type))
INTERPOSE(ncclReduceScatter, from, to, (BUFFERS, int op), (from, to, count, type, op))
INTERPOSE(ncclAlltoAll, from, to, (BUFFERS), (from, to, count, type))
INTERPOSE(ncclBroadcast, from, to, (BUFFERS, int root), (from, to, count, type, root))
INTERPOSE(ncclReduce, from, to, (BUFFERS, int op, int root), (from, to, count, type, op, root))
INTERPOSE(ncclGather, from, to, (BUFFERS, int root), (from, to, count, type, root))
INTERPOSE(ncclScatter, from, to, (BUFFERS, int root), (from, to, count, type, root))
INTERPOSE(ncclSend, from, NULL, (const void *from, size_t count, int type, int peer),
          (from, count, type, peer))
INTERPOSE(ncclRecv, NULL, to, (void *to, size_t count, int type, int peer), (to, count, type, peer))
