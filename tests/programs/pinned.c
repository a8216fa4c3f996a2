/* Programs whose host uses pinned memory beside the GPU: pinned SCENE [fixed].
 *
 * Each step is a range named "step" that runs SCENE and then waits for the GPU. With `fixed`, a
 * scene with a race has the wait that it lacks. A line that makes a racing access ends in a comment
 * with the scene's name. Whatever races, the program fails only if a call does. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "base/embed.h"
#include "base/time.h"
#include "program.h"
#include "toy.h"

extern const char toy_fatbin[];
EMBED(toy_fatbin, "toy.fatbin");

enum {
    STEPS = 8,
    CROWD_COPIES = 50,
    MANY_COPIES = 2000,
    SMALL_BYTES = 64,
    LARGE_BYTES = 8 * TOY_BYTES, /* beyond the buffer of a FILE, and with whole pages */
};

static CUstream stream, other; /* both synchronise with the legacy stream */
static CUdeviceptr device, scratch;
static CUkernel affine;
static volatile uint32_t *pinned, sink;
static int pipe_ends[2];
static bool fixed;

static void download(volatile void *to, size_t size_bytes)
{
    MUST(cuMemcpyDtoHAsync, (void *)to, device, size_bytes, stream);
}

static void upload(void)
{
    MUST(cuMemcpyHtoDAsync, device, (void *)pinned, LARGE_BYTES, stream);
}

static void transform(CUdeviceptr to, CUdeviceptr from)
{
    MUST(cuLaunchKernel, (CUfunction)affine, TOY_WORDS / TOY_THREADS, 1, 1, TOY_THREADS, 1, 1, 0,
         stream, (void *[]){&to, &(uint8_t){3}, &from, &(int){11}}, NULL);
}

static void wait_if_fixed(void)
{
    if (fixed)
        MUST(cuStreamSynchronize, stream);
}

static void scene_scalar(void)
{
    download(pinned + 5, sizeof *pinned);
    wait_if_fixed();
    sink = pinned[5]; /* scalar */
}

static void scene_copied(void)
{
    static uint8_t copy[LARGE_BYTES];
    void *(*volatile copier)(void *, const void *, size_t) = memcpy;

    download(pinned, LARGE_BYTES);
    wait_if_fixed();
    copier(copy, (void *)pinned, LARGE_BYTES); /* copied */
    sink = copy[0];
}

/* It writes what was there, which no comparison of the contents shows. */
static void scene_refilled(void)
{
    upload();
    sink = pinned[TOY_WORDS];
    wait_if_fixed();
    pinned[TOY_WORDS] = 0; /* refilled */
}

static void scene_cleared(void)
{
    download(pinned, LARGE_BYTES);
    wait_if_fixed();
    pinned[TOY_WORDS] = 0; /* cleared */
}

static void scene_wrong_stream(void)
{
    download(pinned, SMALL_BYTES);
    if (fixed)
        follow(other, stream);
    MUST(cuMemsetD8Async, scratch, 0, TOY_BYTES, other);
    MUST(cuStreamSynchronize, other);
    sink = pinned[0]; /* wrong_stream */
}

static void scene_early_event(void)
{
    CUevent event = record(stream);

    download(pinned, SMALL_BYTES);
    if (fixed)
        MUST(cuEventRecord, event, stream);
    MUST(cuEventSynchronize, event);
    sink = pinned[0]; /* early_event */
    MUST(cuEventDestroy, event);
}

static void scene_graph(void)
{
    static CUgraphExec executable;
    CUgraph graph;

    if (!executable) {
        MUST(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
        download(pinned, SMALL_BYTES);
        MUST(cuStreamEndCapture, stream, &graph);
        executable = instantiate(graph);
    }
    MUST(cuGraphLaunch, executable, stream);
    wait_if_fixed();
    sink = pinned[0]; /* graph */
}

/* Its first and last page have other data too. */
static void scene_registered(void)
{
    static struct {
        uint32_t before, words[LARGE_BYTES / sizeof(uint32_t)], after;
    } volatile memory;

    if (!memory.before++)
        MUST(cuMemHostRegister, (void *)memory.words, LARGE_BYTES, 0);
    download(memory.words, LARGE_BYTES);
    memory.after++;
    wait_if_fixed();
    sink = memory.words[TOY_WORDS]; /* registered */
}

static void *reader_run(void *unused)
{
    sigset_t all;

    sigfillset(&all);
    expect(!pthread_sigmask(SIG_SETMASK, &all, NULL));
    sink = pinned[0]; /* thread */
    return unused;
}

static void scene_thread(void)
{
    pthread_t thread;

    download(pinned, SMALL_BYTES);
    wait_if_fixed();
    expect(!pthread_create(&thread, NULL, reader_run, NULL) && !pthread_join(thread, NULL));
}

static void scene_kernel(void)
{
    transform((CUdeviceptr)pinned, device);
    wait_if_fixed();
    sink = pinned[0]; /* kernel */
}

static void pipe_drain(size_t size_bytes)
{
    static char drained[LARGE_BYTES];

    expect(read(pipe_ends[0], drained, size_bytes) == (ssize_t)size_bytes);
}

static void scene_written(void)
{
    download(pinned, SMALL_BYTES);
    wait_if_fixed();
    expect(write(pipe_ends[1], (void *)pinned, SMALL_BYTES) == SMALL_BYTES); /* written */
    pipe_drain(SMALL_BYTES);
}

static void scene_loaded(void)
{
    int zeros = open("/dev/zero", O_RDONLY);

    upload();
    wait_if_fixed();
    expect(read(zeros, (void *)pinned, LARGE_BYTES) == LARGE_BYTES); /* loaded */
    close(zeros);
}

/* As ctypes finds it, past any preloaded library. */
static void *libc_own(const char *name)
{
    return dlsym(dlopen("libc.so.6", RTLD_NOW), name);
}

#define OWN(function) ((__typeof__(function) *)libc_own(#function))

/* Each way to the kernel meets pages that a new download has just had protected. */
static void scene_system_calls(void)
{
    struct iovec halves[] = {{(void *)pinned, TOY_BYTES},
                             {(void *)(pinned + TOY_WORDS), TOY_BYTES}};
    void *buffer = (void *)pinned;
    FILE *file = tmpfile();
    int sockets[2];

    expect(file && !socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));

#define PENDING(call) (download(pinned, LARGE_BYTES), expect(call))
    PENDING(fwrite(buffer, 1, LARGE_BYTES, file) == LARGE_BYTES && !fseek(file, 0, SEEK_SET));
    PENDING(fread(buffer, 1, LARGE_BYTES, file) == LARGE_BYTES);
    PENDING(pwrite(fileno(file), buffer, LARGE_BYTES, 0) == LARGE_BYTES);
    PENDING(pread(fileno(file), buffer, LARGE_BYTES, 0) == LARGE_BYTES);
    PENDING(writev(fileno(file), halves, 2) == 2L * TOY_BYTES);
    PENDING(preadv(fileno(file), halves, 2, 0) == 2L * TOY_BYTES);
    PENDING(syscall(SYS_write, fileno(file), buffer, LARGE_BYTES) == LARGE_BYTES);
    PENDING(syscall(SYS_writev, fileno(file), halves, 2) == 2L * TOY_BYTES);
    PENDING(send(sockets[0], buffer, 2L * TOY_BYTES, 0) == 2L * TOY_BYTES);
    PENDING(recvmsg(sockets[1], &(struct msghdr){.msg_iov = halves, .msg_iovlen = 2},
                    MSG_WAITALL) == 2L * TOY_BYTES);
    PENDING(OWN(write)(fileno(file), buffer, LARGE_BYTES) == LARGE_BYTES);
    PENDING(OWN(pread)(fileno(file), buffer, LARGE_BYTES, 0) == LARGE_BYTES);
    PENDING(OWN(pread64)(fileno(file), buffer, LARGE_BYTES, 0) == LARGE_BYTES);
    PENDING(OWN(syscall)(SYS_write, fileno(file), buffer, LARGE_BYTES) == LARGE_BYTES);
    PENDING(!getentropy(buffer, SMALL_BYTES));
    PENDING(!mlock(buffer, SMALL_BYTES) && !munlock(buffer, SMALL_BYTES));
    fclose(file);
    close(sockets[0]);
    close(sockets[1]);
}

static sigjmp_buf recovery;
static volatile uint32_t *forbidden;

static void on_fault(int signal, siginfo_t *info, void *unused)
{
    (void)signal, (void)unused;
    expect(info->si_addr == forbidden);
    siglongjmp(recovery, 1);
}

static void fault_recover(void)
{
    if (!sigsetjmp(recovery, 1)) {
        sink = *forbidden;
        expect(false);
    }
}

/* Its handler gets its own faults and no others, whenever it is set. */
static void scene_handler(void)
{
    struct sigaction old, own = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};

    download(pinned, SMALL_BYTES);
    expect(!sigaction(SIGSEGV, &own, &old) && old.sa_handler == SIG_DFL);
    fault_recover();
    download(pinned, SMALL_BYTES);
    fault_recover();
    download(pinned, SMALL_BYTES);
    wait_if_fixed();
    sink = pinned[0]; /* handler */
    expect(signal(SIGSEGV, SIG_DFL) == own.sa_handler);
}

/* The scenes from here on have no race. */

static void *receiver_run(void *unused)
{
    expect(read(pipe_ends[0], (char *)pinned + SMALL_BYTES, 1) == 1);
    return unused;
}

/* The bytes beside a download are in use, even by a system call that began before it. */
static void scene_neighbours(void)
{
    pthread_t thread;

    download(pinned, SMALL_BYTES);
    pinned[SMALL_BYTES / sizeof *pinned]++;
    MUST(cuStreamSynchronize, stream);
    expect(!pthread_create(&thread, NULL, receiver_run, NULL));
    time_sleep(5 * NS_PER_MS);
    download(pinned, SMALL_BYTES);
    expect(write(pipe_ends[1], "x", 1) == 1 && !pthread_join(thread, NULL));
    download(pinned, SMALL_BYTES);
    expect(write(pipe_ends[1], (char *)pinned + SMALL_BYTES, 1) == 1);
    pipe_drain(1);
}

/* As a path, which the recorder does not open for the kernel. */
static void download_use(void)
{
    expect(!access((char *)pinned, F_OK) || errno != EFAULT);
}

static void on_download(void *unused)
{
    (void)unused;
    sink = pinned[0];
}

/* Each kind of wait gives the memory back. */
static void scene_waits(void)
{
    static char pageable[SMALL_BYTES];
    CUevent event;

    download(pinned, SMALL_BYTES);
    while (cu.cuStreamQuery(stream) == CUDA_ERROR_NOT_READY)
        continue;
    download_use();
    download(pinned, SMALL_BYTES);
    follow(other, stream);
    for (event = record(other); cu.cuEventQuery(event) == CUDA_ERROR_NOT_READY;)
        continue;
    download_use();
    download(pinned, SMALL_BYTES);
    MUST(cuMemcpyDtoH, pageable, scratch, SMALL_BYTES);
    download_use();
    download(pinned, SMALL_BYTES);
    MUST(cuMemcpyDtoHAsync, pageable, scratch, SMALL_BYTES, stream);
    download_use();
    MUST(cuMemcpyDtoH, (void *)pinned, device, SMALL_BYTES);
    download_use();
    MUST(cuMemcpyDtoHAsync, (void *)pinned, device, SMALL_BYTES, NULL);
    MUST(cuMemsetD8Async, scratch, 0, TOY_BYTES, other);
    MUST(cuStreamSynchronize, other);
    download_use();
    download(pinned, SMALL_BYTES);
    MUST(cuCtxSynchronize);
    download_use();
    MUST(cuEventDestroy, event);
}

static _Atomic bool crowd_leaves;
static int null_file;

static void on_alarm(int signal)
{
    (void)signal;
    if (write(null_file, (char *)pinned + SMALL_BYTES, 1) != 1)
        _exit(EXIT_FAILURE);
}

static void *crowd_run(void *place)
{
    volatile uint32_t *counter = place;
    int zeros = open("/dev/zero", O_RDONLY);

    MUST(cuCtxSetCurrent, context);
    while (!crowd_leaves) {
        expect(read(zeros, place, sizeof *counter) == sizeof *counter && ++*counter == 1);
        cu.cuStreamQuery(other);
    }
    close(zeros);
    return NULL;
}

/* Threads and a signal's handler use the rest of a page whose protection keeps changing. */
static void scene_crowd(void)
{
    pthread_t threads[3];

    null_file = open("/dev/null", O_WRONLY);
    crowd_leaves = false;
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    for (size_t i = 0; i < LENGTH(threads); i++)
        expect(!pthread_create(&threads[i], NULL, crowd_run, (void *)(pinned + SMALL_BYTES + i)));
    for (int i = 0; i < CROWD_COPIES; i++) {
        download(pinned, SMALL_BYTES / 2);
        MUST(cuMemcpyHtoDAsync, scratch, (char *)pinned + SMALL_BYTES / 2, SMALL_BYTES / 2, stream);
        sink = pinned[SMALL_BYTES / 2 / sizeof *pinned];
        MUST(cuStreamSynchronize, stream);
        pinned[0]++;
    }
    crowd_leaves = true;
    for (size_t i = 0; i < LENGTH(threads); i++)
        expect(!pthread_join(threads[i], NULL));
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    close(null_file);
}

/* More copies are pending than can be watched. */
static void scene_many(void)
{
    for (size_t i = 0; i < MANY_COPIES; i++)
        download(pinned + i, sizeof *pinned);
}

static void scene_host_function(void)
{
    download(pinned, SMALL_BYTES);
    MUST(cuLaunchHostFunc, stream, on_download, NULL);
    download(pinned, SMALL_BYTES);
}

/* The host reads what the kernel reads, and writes what it leaves alone. */
static void scene_table(void)
{
    transform(device, (CUdeviceptr)pinned);
    sink = pinned[0];
    pinned[TOY_WORDS]++;
}

/* A child's own fault ends it, as it would unrecorded. */
static void scene_fork(void)
{
    int status;

    download(pinned, SMALL_BYTES);

    pid_t child = fork();

    if (!child)
        _exit((int)*forbidden);
    expect(waitpid(child, &status, 0) == child && WIFSIGNALED(status) &&
           WTERMSIG(status) == SIGSEGV);
}

static void scene_asynchronous_io(void)
{
    static unsigned long ring;

    expect(ring || !syscall(SYS_io_setup, 1, &ring));
    download(pinned, SMALL_BYTES);
}

/* The first wait is needless, and the second is the host's. */
static void scene_two_waits(void)
{
    download(pinned, SMALL_BYTES);
    nvtxRangePushA("first");
    MUST(cuStreamSynchronize, stream);
    nvtxRangePop();
    transform(scratch, device);
    download(pinned + TOY_WORDS, SMALL_BYTES);
    nvtxRangePushA("second");
    MUST(cuStreamSynchronize, stream);
    nvtxRangePop();
    sink = pinned[TOY_WORDS]; /* two_waits */
    sink = pinned[0];
    transform(scratch, device);
}

/* An allocator's query happens to find the download over, but the host relies on its wait. */
static void scene_lucky_query(void)
{
    download(pinned, SMALL_BYTES);

    CUevent event = record(stream);

    time_sleep(2 * NS_PER_MS);
    cu.cuEventQuery(event);
    nvtxRangePushA("needed");
    MUST(cuEventSynchronize, event);
    nvtxRangePop();
    sink = pinned[0];
    MUST(cuEventDestroy, event);
    transform(scratch, device);
}

static void scene_crash(void)
{
    download(pinned, SMALL_BYTES);
    sink = *forbidden;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenes[] = {
#define SCENE(name) {#name, scene_##name}
        SCENE(scalar),        SCENE(copied),      SCENE(refilled),   SCENE(cleared),
        SCENE(wrong_stream),  SCENE(early_event), SCENE(graph),      SCENE(registered),
        SCENE(thread),        SCENE(kernel),      SCENE(written),    SCENE(loaded),
        SCENE(system_calls),  SCENE(handler),     SCENE(neighbours), SCENE(waits),
        SCENE(host_function), SCENE(table),       SCENE(fork),       SCENE(asynchronous_io),
        SCENE(crowd),         SCENE(many),        SCENE(two_waits),  SCENE(lucky_query),
        SCENE(crash),
    };
    size_t chosen = 0;
    CUlibrary library;

    while (argc > 1 && chosen < LENGTH(scenes) && strcmp(scenes[chosen].name, argv[1]) != 0)
        chosen++;
    expect(argc > 1 && chosen < LENGTH(scenes) && !pipe(pipe_ends));
    fixed = argc > 2;
    signal(SIGSEGV, SIG_DFL); /* in place of AddressSanitizer's handler */
    forbidden = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cuda_start();
    stream = stream_new(0, 0);
    other = stream_new(0, 0);
    MUST(cuLibraryLoadData, &library, toy_fatbin, NULL, NULL, 0, NULL, NULL, 0);
    MUST(cuLibraryGetKernel, &affine, library, "affine");
    MUST(cuMemAlloc, &device, LARGE_BYTES);
    MUST(cuMemAlloc, &scratch, LARGE_BYTES);
    MUST(cuMemHostAlloc, (void **)&pinned, LARGE_BYTES, 0);
    memset((void *)pinned, 0, LARGE_BYTES);
    for (int step = 0; step < STEPS; step++) {
        nvtxRangePushA("step");
        MUST(cuMemsetD8Async, device, step, LARGE_BYTES, stream);
        scenes[chosen].run();
        MUST(cuCtxSynchronize);
        nvtxRangePop();
    }
    return 0;
}
