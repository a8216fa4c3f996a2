#include "record/inject/stacks.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "base/time.h"
#include "record/inject/files.h"
#include "record/limit.h"
#include "record/stacks.h"

enum {
    FRAME_LIMIT = 96
};

/* Python's C API, from version 3.10 on, with all of its objects as plain pointers. */
#define PYTHON_FUNCTIONS(X)                                                                        \
    X(int, Py_IsInitialized, (void))                                                               \
    X(void, Py_DecRef, (void *))                                                                   \
    X(void, PyErr_Fetch, (void **, void **, void **))                                              \
    X(void, PyErr_Restore, (void *, void *, void *))                                               \
    X(void *, PyFrame_GetBack, (void *))                                                           \
    X(void *, PyFrame_GetCode, (void *))                                                           \
    X(int, PyFrame_GetLineNumber, (void *))                                                        \
    X(int, PyGC_Disable, (void))                                                                   \
    X(int, PyGC_Enable, (void))                                                                    \
    X(int, PyGILState_Ensure, (void))                                                              \
    X(void *, PyGILState_GetThisThreadState, (void))                                               \
    X(void, PyGILState_Release, (int))                                                             \
    X(void *, PyInterpreterState_Main, (void))                                                     \
    X(void *, PyInterpreterState_ThreadHead, (void *))                                             \
    X(void *, PyObject_GetAttrString, (void *, const char *))                                      \
    X(void *, PyThreadState_GetFrame, (void *))                                                    \
    X(void *, PyThreadState_Next, (void *))                                                        \
    X(const char *, PyUnicode_AsUTF8, (void *))

static struct {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares */
#define DECLARE(result, name, parameters) result(*name) parameters;
    PYTHON_FUNCTIONS(DECLARE)
    bool present;
    void *caller; /* the latest thread to launch from Python code; under Python's lock */
} python;

static char program[PATH_MAX];

struct note {
    FILE *out;
    uint32_t correlation, frames;
};

static void stacks_prepare(void)
{
    if (!realpath("/proc/self/exe", program))
        *program = '\0';
    python.present = true;
#define FIND(result, name, parameters)                                                             \
    python.present &= (python.name = dlsym(RTLD_DEFAULT, #name)) != NULL;
    PYTHON_FUNCTIONS(FIND)
}

static void frame_put(struct note *note, uint64_t number, const char *function, const char *file)
{
    fprintf(note->out, "%d %u %" PRIu64 "%c%s%c%s%c", getpid(), note->correlation, number, 0,
            function, 0, file, 0);
    note->frames++;
}

static const char *python_text(void *object)
{
    const char *text = object ? python.PyUnicode_AsUTF8(object) : NULL;

    return text && *text ? text : "?";
}

static void python_frames_put(struct note *note, void *thread)
{
    for (void *frame = python.PyThreadState_GetFrame(thread), *back; frame; frame = back) {
        void *code = python.PyFrame_GetCode(frame);
        void *function = python.PyObject_GetAttrString(code, "co_name");
        void *file = python.PyObject_GetAttrString(code, "co_filename");
        int line = python.PyFrame_GetLineNumber(frame);

        frame_put(note, line > 0 ? line : 0, python_text(function), python_text(file));
        back = note->frames < FRAME_LIMIT ? python.PyFrame_GetBack(frame) : NULL;
        python.Py_DecRef(file);
        python.Py_DecRef(function);
        python.Py_DecRef(code);
        python.Py_DecRef(frame);
    }
}

/* A thread that Python knows and that runs none of its code, as autograd's, gets the stack of the
 * caller that it works for, if that thread still lives. */
static void python_stack_put(struct note *note, void *thread)
{
    python_frames_put(note, thread);
    if (note->frames) {
        python.caller = thread;
        return;
    }
    for (thread = python.PyInterpreterState_ThreadHead(python.PyInterpreterState_Main()); thread;
         thread = python.PyThreadState_Next(thread))
        if (thread == python.caller)
            python_frames_put(note, thread);
}

/* A thread that Python does not know never takes its lock, whose holder may be waiting for that
 * thread. Garbage is not collected meanwhile, as freeing a tensor would call CUDA. */
static void python_note(struct note *note)
{
    void *thread =
        python.present && python.Py_IsInitialized() ? python.PyGILState_GetThisThreadState() : NULL;
    void *type, *value, *traceback;

    if (!thread)
        return;

    int lock = python.PyGILState_Ensure(), collected = python.PyGC_Disable();

    python.PyErr_Fetch(&type, &value, &traceback);
    python_stack_put(note, thread);
    python.PyErr_Restore(type, value, traceback);
    if (collected)
        python.PyGC_Enable();
    python.PyGILState_Release(lock);
}

static void native_note(struct note *note)
{
    void *returns[FRAME_LIMIT];
    int count = backtrace(returns, FRAME_LIMIT);

    for (int i = 0; i < count; i++) {
        const char *call = (const char *)returns[i] - 1;
        struct link_map *module;
        Dl_info info;

        if (dladdr1(call, &info, (void **)&module, RTLD_DL_LINKMAP))
            frame_put(note, (uintptr_t)call - module->l_addr, "",
                      *module->l_name ? module->l_name : program);
    }
}

/* One write keeps the threads' stacks apart. The launcher warns of any that are missing. */
static void stack_append(const char *text, size_t size)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    char path[PATH_MAX];

    folder_file_path(path, STACKS_FILE);

    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

    if (fd < 0)
        return;
    pthread_mutex_lock(&mutex);
    if (file_may_reach(lseek(fd, 0, SEEK_END) + (int64_t)size))
        (void)!write(fd, text, size);
    pthread_mutex_unlock(&mutex);
    close(fd);
}

int64_t stack_note(uint32_t correlation)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct note note = {.correlation = correlation};
    char *text = NULL;
    size_t size;

    pthread_once(&once, stacks_prepare);
    if (!(note.out = open_memstream(&text, &size)))
        return 0;

    int64_t start_ns = time_now_ns();

    python_note(&note);
    if (!note.frames)
        native_note(&note);
    if (!fclose(note.out))
        stack_append(text, size);
    free(text);
    return time_now_ns() - start_ns;
}
