/* The functions of the C library that protected pages would upset. The library is preloaded, so
 * these come first. Unless a capture will watch the host, they only pass their calls on.
 *
 * - A system call fails on a protected page, so its buffers are opened, and stay so while it runs.
 * - A fault ends the process if its thread blocks SIGSEGV, so no thread does.
 * - The program may set its own action for SIGSEGV at any time, and never sees ours.
 *
 * The library's calls of its own functions do not come here, which is why fread() and fwrite() are
 * listed beside read() and write(). exports.map must name each function. */
#include "record/inject/host/libc.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/lib-names.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "record/inject/host/protection.h"
#include "record/inject/host/redirect.h"
#include "record/protocol/capture_request.h"

/* Every argument of these functions travels in an integer register, so all are passed on alike. */
typedef long libc_function(long, long, long, long, long, long, long);
#define PARAMETERS long a, long b, long c, long d, long e, long f, long g
#define ARGUMENTS a, b, c, d, e, f, g

/* What a call gives to the kernel. */
struct io_memory {
    enum {
        IO_NONE,
        IO_BUFFER,
        IO_VECTOR,
        IO_ANY,      /* its arguments lead to the memory in ways that are not followed */
        IO_ANY_LATER /* and that is used after it has returned */
    } kind;
    long address, count; /* of bytes, or of `struct iovec` */
    uint8_t access;
};

#define NOTHING ((struct io_memory){.kind = IO_NONE})
#define ANY ((struct io_memory){.kind = IO_ANY})
#define ANY_LATER ((struct io_memory){.kind = IO_ANY_LATER})
#define BUFFER(access, address, size)                                                              \
    ((struct io_memory){IO_BUFFER, address, size, ACCESS_##access})
#define VECTOR(access, address, count)                                                             \
    ((struct io_memory){IO_VECTOR, address, (int)(count), ACCESS_##access})
#define MESSAGE(access, header)                                                                    \
    ((header) ? VECTOR(access, (long)((struct msghdr *)(header))->msg_iov,                         \
                       ((struct msghdr *)(header))->msg_iovlen)                                    \
              : NOTHING)

/* clang-format off */
#define IO_FUNCTIONS(X) \
    X(read, BUFFER(WRITE, b, c))            X(write, BUFFER(READ, b, c)) \
    X(pread, BUFFER(WRITE, b, c))           X(pwrite, BUFFER(READ, b, c)) \
    X(pread64, BUFFER(WRITE, b, c))         X(pwrite64, BUFFER(READ, b, c)) \
    X(recv, BUFFER(WRITE, b, c))            X(send, BUFFER(READ, b, c)) \
    X(recvfrom, BUFFER(WRITE, b, c))        X(sendto, BUFFER(READ, b, c)) \
    X(mq_receive, BUFFER(WRITE, b, c))      X(mq_send, BUFFER(READ, b, c)) \
    X(fread, BUFFER(WRITE, a, b * c))       X(fwrite, BUFFER(READ, a, b * c)) \
    X(fread_unlocked, BUFFER(WRITE, a, b * c)) X(fwrite_unlocked, BUFFER(READ, a, b * c)) \
    X(readv, VECTOR(WRITE, b, c))           X(writev, VECTOR(READ, b, c)) \
    X(preadv, VECTOR(WRITE, b, c))          X(pwritev, VECTOR(READ, b, c)) \
    X(preadv64, VECTOR(WRITE, b, c))        X(pwritev64, VECTOR(READ, b, c)) \
    X(preadv2, VECTOR(WRITE, b, c))         X(pwritev2, VECTOR(READ, b, c)) \
    X(preadv64v2, VECTOR(WRITE, b, c))      X(pwritev64v2, VECTOR(READ, b, c)) \
    X(process_vm_readv, VECTOR(WRITE, b, c)) X(process_vm_writev, VECTOR(READ, b, c)) \
    X(recvmsg, MESSAGE(WRITE, b))           X(sendmsg, MESSAGE(READ, b)) \
    X(recvmmsg, ANY)                        X(sendmmsg, ANY) \
    X(aio_read, ANY_LATER)                  X(aio_write, ANY_LATER) \
    X(aio_read64, ANY_LATER)                X(aio_write64, ANY_LATER) \
    X(lio_listio, ANY_LATER)                X(lio_listio64, ANY_LATER) \
    X(__read_chk, BUFFER(WRITE, b, c))      X(__pread_chk, BUFFER(WRITE, b, c)) \
    X(__pread64_chk, BUFFER(WRITE, b, c))   X(__recv_chk, BUFFER(WRITE, b, c)) \
    X(__recvfrom_chk, BUFFER(WRITE, b, c))  X(__fread_chk, BUFFER(WRITE, a, c * d)) \
    X(__fread_unlocked_chk, BUFFER(WRITE, a, c * d)) \
    X(getrandom, BUFFER(WRITE, a, b))       X(getentropy, BUFFER(WRITE, a, b)) \
    X(msgrcv, BUFFER(WRITE, b, sizeof(long) + c)) X(msgsnd, BUFFER(READ, b, sizeof(long) + c)) \
    X(mlock, ANY)                           X(mlock2, ANY) \
    X(mlockall, ANY)                        X(vmsplice, ANY) \
    X(ioctl, ioctl_memory(b))               X(syscall, syscall_memory(a, b, c, d))

#define OTHER_FUNCTIONS(X) \
    X(sigaction, action_set) X(signal, handler_set) X(__sysv_signal, handler_set) \
    X(sigprocmask, mask_set) X(pthread_sigmask, mask_set)
/* clang-format on */

static enum {
    WATCH_UNKNOWN,
    WATCH_OFF,
    WATCH_ON
} watch;
static bool redirected;

/* Another library's constructor may call before ours has run. */
static bool host_is_watched(void)
{
    return watch ? watch == WATCH_ON : getenv(ENV_WATCH_HOST) != NULL;
}

/* The terminal's requests and NVIDIA's are frequent, and take no buffer of the program. */
static struct io_memory ioctl_memory(long request)
{
    char type = (char)(request >> 8);

    return !type || type == 'F' || type == 'T' ? NOTHING : ANY;
}

static struct io_memory syscall_memory(long number, long first, long second, long third)
{
    switch (number) {
    case SYS_read:
    case SYS_pread64:
    case SYS_recvfrom:
        return BUFFER(WRITE, second, third);
    case SYS_write:
    case SYS_pwrite64:
    case SYS_sendto:
        return BUFFER(READ, second, third);
    case SYS_getrandom:
        return BUFFER(WRITE, first, second);
    case SYS_futex:
    case SYS_gettid:
    case SYS_getpid:
    case SYS_exit_group:
        return NOTHING;
    default:
        return ANY;
    }
}

static long io_run(libc_function *next, struct io_memory memory, PARAMETERS)
{
    const struct iovec buffer = {(void *)memory.address, (size_t)memory.count};
    const struct iovec *buffers = memory.kind == IO_BUFFER ? &buffer : buffer.iov_base;
    size_t count = memory.kind == IO_BUFFER ? 1 : buffer.iov_len;

    if (memory.kind == IO_NONE || count > UIO_MAXIOV)
        return next(ARGUMENTS);

    uint32_t slot = protection_io_begin(buffers, count, memory.access);
    long result = next(ARGUMENTS);

    if (memory.kind != IO_ANY_LATER)
        protection_io_end(slot);
    return result;
}

static long mask_set(libc_function *next, PARAMETERS)
{
    sigset_t mask;

    if (b && (int)a != SIG_UNBLOCK) {
        mask = *(const sigset_t *)b;
        sigdelset(&mask, SIGSEGV);
        b = (long)&mask;
    }
    return next(ARGUMENTS);
}

static long handler_set(libc_function *next, PARAMETERS)
{
    if ((int)a != SIGSEGV)
        return next(ARGUMENTS);
    protection_suspend();

    long result = next(ARGUMENTS);

    protection_resume();
    return result;
}

static long action_set(libc_function *next, PARAMETERS)
{
    struct sigaction action;

    if (b && (int)a != SIGSEGV) {
        action = *(const struct sigaction *)b;
        sigdelset(&action.sa_mask, SIGSEGV);
        b = (long)&action;
    }
    return handler_set(next, ARGUMENTS);
}

/* The definitions have other names in C, as their types are not those of the headers. */
#define INTERPOSE(name, call)                                                                      \
    static libc_function *next_##name;                                                             \
    long interposed_##name(PARAMETERS) __asm__(#name);                                             \
    long interposed_##name(PARAMETERS)                                                             \
    {                                                                                              \
        libc_function *next = next_##name;                                                         \
                                                                                                   \
        if (!next)                                                                                 \
            next = dlsym(RTLD_NEXT, #name);                                                        \
        return host_is_watched() ? (call) : next(ARGUMENTS);                                       \
    }
#define INTERPOSE_IO(name, memory) INTERPOSE(name, io_run(next, memory, ARGUMENTS))
#define INTERPOSE_OTHER(name, function) INTERPOSE(name, function(next, ARGUMENTS))

IO_FUNCTIONS(INTERPOSE_IO)
OTHER_FUNCTIONS(INTERPOSE_OTHER)

/* These take the place of the C library's own functions, which they call. Calling the next
 * library's would never end if that asks the C library for the function only now. */
#define REPLACE(name, memory)                                                                      \
    static libc_function *own_##name;                                                              \
    static long replacement_##name(PARAMETERS)                                                     \
    {                                                                                              \
        return io_run(own_##name, memory, ARGUMENTS);                                              \
    }

IO_FUNCTIONS(REPLACE)

static int libc_redirect(void)
{
    void *libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
    int rc = 0;

    if (!libc)
        return -1;
#define FIND_OWN(name, unused) own_##name = dlsym(libc, #name);
    IO_FUNCTIONS(FIND_OWN) /* all first, as some are aliases of others */
#define REDIRECT(name, unused) rc |= symbol_redirect(own_##name, replacement_##name);
    IO_FUNCTIONS(REDIRECT)
    return rc;
}

bool libc_is_redirected(void)
{
    return redirected;
}

/* dlsym() is not safe in a signal's handler, where the first call of write() may come. */
__attribute__((constructor)) static void libc_prepare(void)
{
    int saved_errno = errno;

#define FIND(name, unused) next_##name = dlsym(RTLD_NEXT, #name);
    IO_FUNCTIONS(FIND)
    OTHER_FUNCTIONS(FIND)
    watch = host_is_watched() ? WATCH_ON : WATCH_OFF;
    redirected = watch == WATCH_ON && !libc_redirect();
    dlerror(); /* before glibc 2.34, some are in a library that may not be loaded */
    errno = saved_errno;
}
