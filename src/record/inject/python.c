#include "record/inject/python.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/array.h"
#include "base/map.h"
#include "base/number.h"
#include "base/text.h"

/* Offsets that all the known versions share. */
enum {
    OBJECT_TYPE = 8,
    OBJECT_LENGTH = 16, /* of a str or a bytes */
    TYPE_BASIC_SIZE = 32,
    BYTES_DATA = 32,
    STR_STATE = 32,
};

enum {
    STR_COMPACT = 1 << 5,
    STR_ASCII = 1 << 6,
    OWNER_INTERPRETER = 3, /* from this value on, a frame runs none of the program's code */
    POINTER_TAGS = 7,
    STATUS_ACTIVE = 1 << 4, /* of a thread, from when it takes the GIL until it releases it */
    HEADER_BYTES = 256,     /* room for the fields that are read of any frame, code or str */
    LINE_TABLE_LIMIT_BYTES = 64 << 20,
};

/* Where a version keeps what is read, in bytes; 0 for a field marked optional that it lacks. The
 * sizes of its code and frame objects tell the usual build from others, such as a free-threaded one
 * or one that traces references. */
static const struct layout {
    const char *version;
    uint16_t code_size, frame_size;
    uint8_t thread_status /* optional */, thread_frame;
    bool has_c_frame; /* the thread points to that, and that to the frame */
    uint8_t c_frame_frame;
    uint8_t frame_previous, frame_code, frame_instruction, frame_owner /* optional */;
    uint8_t code_file, code_name, code_lines, code_first_line;
    uint8_t code_first_traceable /* optional */, code_version /* optional */;
    uint8_t ascii_data, wide_data;
} layouts[] = {
    {"3.10.", 176, 360, 0, 24, false, 0, 24, 32, 96, 0, 104, 112, 120, 40, 0, 0, 48, 72},
    {"3.11.", 184, 120, 0, 56, true, 8, 48, 32, 56, 69, 112, 128, 136, 72, 168, 0, 48, 72},
    {"3.12.", 192, 120, 24, 56, true, 0, 8, 0, 56, 70, 112, 128, 136, 68, 176, 92, 40, 56},
    {"3.13.", 200, 136, 32, 72, false, 0, 8, 0, 56, 70, 112, 128, 136, 68, 184, 92, 40, 56},
    {"3.14.", 208, 152, 32, 72, false, 0, 8, 0, 56, 74, 112, 128, 136, 68, 192, 92, 40, 56},
};

static struct {
    const struct layout *layout; /* NULL unless the interpreter is known */
    const char *code_type, *str_type, *bytes_type;
    int (*is_initialized)(void);
    void *(*this_thread)(void);
    void *(*gil_holder)(void); /* until 3.11; later it answers only for the thread that asks */
} python;

#define FIELD(type, object, offset)                                                                \
    ({                                                                                             \
        type field_;                                                                               \
        memcpy(&field_, (object) + (offset), sizeof field_);                                       \
        field_;                                                                                    \
    })

/* Python 3.10 keeps its bytecode apart from the code object, and has another kind of line table. */
static bool is_3_10(void)
{
    return python.layout == layouts;
}

/* The layout of an alpha, a beta or a release candidate may be any. */
static bool version_is_release(const char *version, const char *series)
{
    if (!text_starts(version, series))
        return false;

    const char *rest = version + strlen(series);

    return strchr(" +", rest[strspn(rest, "0123456789")]);
}

enum python_support python_attach(void)
{
    const char *(*version)(void) = dlsym(RTLD_DEFAULT, "Py_GetVersion");
    const char *frame_type = dlsym(RTLD_DEFAULT, "PyFrame_Type");

    if (!version)
        return PYTHON_ABSENT;
    python.code_type = dlsym(RTLD_DEFAULT, "PyCode_Type");
    python.str_type = dlsym(RTLD_DEFAULT, "PyUnicode_Type");
    python.bytes_type = dlsym(RTLD_DEFAULT, "PyBytes_Type");
    python.is_initialized = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    python.this_thread = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    python.gil_holder = dlsym(RTLD_DEFAULT, "_PyThreadState_UncheckedGet");
    if (!frame_type || !python.code_type || !python.str_type || !python.bytes_type ||
        !python.is_initialized || !python.this_thread)
        return PYTHON_UNKNOWN;
    for (const struct layout *layout = layouts; layout < layouts + LENGTH(layouts); layout++)
        if (version_is_release(version(), layout->version) &&
            FIELD(int64_t, python.code_type, TYPE_BASIC_SIZE) == layout->code_size &&
            FIELD(int64_t, frame_type, TYPE_BASIC_SIZE) == layout->frame_size)
            python.layout = layout;
    return python.layout ? PYTHON_KNOWN : PYTHON_UNKNOWN;
}

uintptr_t python_thread(void)
{
    return python.layout && python.is_initialized() ? (uintptr_t)python.this_thread() : 0;
}

static const char *bytes_copy(struct python_walk *walk, struct iovec from, void *room)
{
    struct iovec to = {room, from.iov_len};

    walk->failed |= process_vm_readv(getpid(), &to, 1, &from, 1, 0) != (ssize_t)from.iov_len;
    return walk->failed ? NULL : room;
}

/* The SIZE bytes at ADDRESS: themselves, or for a foreign thread a copy in ROOM. NULL on failure.
 */
static inline const char *bytes_view(struct python_walk *walk, uintptr_t address, size_t size,
                                     void *room)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the interpreter's pointers are read as numbers */
    struct iovec from = {(void *)address, size};

    return walk->foreign ? bytes_copy(walk, from, room) : from.iov_base;
}

/* The same for the start of an object, which is NULL too if that is not of TYPE. */
static const char *object_view(struct python_walk *walk, uintptr_t address, const char *type,
                               size_t size, void *room)
{
    const char *object = address ? bytes_view(walk, address, size, room) : NULL;

    return object && FIELD(const char *, object, OBJECT_TYPE) == type ? object : NULL;
}

static uintptr_t pointer_read(struct python_walk *walk, uintptr_t address)
{
    uintptr_t room;
    const char *bytes = bytes_view(walk, address, sizeof room, &room);

    return bytes ? FIELD(uintptr_t, bytes, 0) : 0;
}

enum gil_state python_gil_state(uintptr_t thread, bool foreign)
{
    struct python_walk walk = {.foreign = foreign};
    uint8_t room;

    if (!thread || !(python.layout->thread_status || python.gil_holder))
        return GIL_UNKNOWN;
    if (!python.layout->thread_status)
        return (uintptr_t)python.gil_holder() == thread ? GIL_HELD : GIL_RELEASED;

    const char *status = bytes_view(&walk, thread + python.layout->thread_status, 1, &room);

    return !status ? GIL_UNKNOWN : *status & STATUS_ACTIVE ? GIL_HELD : GIL_RELEASED;
}

/* An interpreter that shuts down first says so, and then frees the states of its daemon threads,
 * though not their frames. So what was read of a state counts only if it still runs afterwards. */
struct python_walk python_walk_start(uintptr_t thread, bool foreign)
{
    struct python_walk walk = {.foreign = foreign};
    uintptr_t first = thread ? pointer_read(&walk, thread + python.layout->thread_frame) : 0;

    atomic_thread_fence(memory_order_acquire);
    if (first && python.is_initialized())
        walk.next = python.layout->has_c_frame
                        ? pointer_read(&walk, first + python.layout->c_frame_frame)
                        : first;
    return walk;
}

/* The characters of a str, as far as they fit into PATH_MAX bytes. */
struct python_str {
    const char *data;
    size_t length, width;
    char room[PATH_MAX];
};

static bool str_view(struct python_walk *walk, uintptr_t address, struct python_str *str)
{
    const struct layout *layout = python.layout;
    const char *header = object_view(walk, address, python.str_type, layout->ascii_data, str->room);
    uint8_t state = header ? FIELD(uint8_t, header, STR_STATE) : 0;

    str->width = state >> 2 & 7;
    if (!(state & STR_COMPACT) || (str->width != 1 && str->width != 2 && str->width != 4))
        return false;
    str->length = MIN(FIELD(size_t, header, OBJECT_LENGTH), sizeof str->room / str->width);
    address += state & STR_ASCII ? layout->ascii_data : layout->wide_data;
    str->data = bytes_view(walk, address, str->length * str->width, str->room);
    return str->data;
}

/* Of the str at ADDRESS; 0 if it cannot be read. */
__attribute__((noinline)) static uint64_t str_hash(struct python_walk *walk, uintptr_t address)
{
    struct python_str str;

    return str_view(walk, address, &str) ? hash_bytes(str.data, str.length * str.width) : 0;
}

/* Code that is freed leaves its address to the next, as a notebook's cells do. From 3.12 each has a
 * number. Before that, it is told by its names and its first line. */
static inline uint64_t code_identify(struct python_walk *walk, uintptr_t address, const char *code)
{
    const struct layout *layout = python.layout;

    if (layout->code_version)
        return python_hash_add(address, 0) + FIELD(uint32_t, code, layout->code_version);

    uintptr_t file = FIELD(uintptr_t, code, layout->code_file);
    struct known_file *known = &walk->files[python_hash_add(file, 0) % LENGTH(walk->files)];
    uint64_t id =
        python_hash_add(python_hash_add(address, 0), FIELD(uintptr_t, code, layout->code_name));

    /* Another thread's frames may have returned since, and their files been freed. */
    if (known->address != file || walk->foreign)
        *known = (struct known_file){file, str_hash(walk, file)};
    return (id + FIELD(uint32_t, code, layout->code_first_line)) ^ known->hash;
}

/* Negative in a frame that has not begun to run its code, which Python does not show either. */
static int64_t instruction_find(const char *frame, uintptr_t address, const char *code)
{
    const struct layout *layout = python.layout;

    if (is_3_10())
        return FIELD(int32_t, frame, layout->frame_instruction);

    uintptr_t running = FIELD(uintptr_t, frame, layout->frame_instruction);
    int64_t instruction = (int64_t)(running - address - layout->code_size) / 2;

    return instruction < FIELD(int32_t, code, layout->code_first_traceable) ? -1 : instruction;
}

bool python_walk_next(struct python_walk *walk, struct python_frame *found)
{
    const struct layout *layout = python.layout;
    char frame_room[HEADER_BYTES], code_room[HEADER_BYTES];

    /* The interpreter's own frames come singly or in pairs. A long run is a loop of stale ones. */
    for (int skipped = 0; walk->next && !(walk->failed |= skipped > 16); skipped++) {
        size_t size = MAX(layout->frame_instruction, layout->frame_owner) + sizeof(uintptr_t);
        const char *frame = bytes_view(walk, walk->next, size, frame_room);

        if (!frame)
            break;
        walk->next = FIELD(uintptr_t, frame, layout->frame_previous);
        if (layout->frame_owner && FIELD(uint8_t, frame, layout->frame_owner) >= OWNER_INTERPRETER)
            continue;

        uintptr_t address = FIELD(uintptr_t, frame, layout->frame_code) & ~(uintptr_t)POINTER_TAGS;
        const char *code =
            object_view(walk, address, python.code_type, layout->code_size, code_room);

        walk->failed |= !code;

        int64_t instruction = code ? instruction_find(frame, address, code) : -1;

        if (instruction >= 0) {
            *found = (struct python_frame){address, code_identify(walk, address, code),
                                           (uint32_t)instruction};
            return !walk->failed;
        }
    }
    return false;
}

/* Returns the length, at most 4. */
static size_t utf8_put(char *out, uint32_t code)
{
    size_t length = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;

    for (size_t i = length - 1; i; i--, code >>= 6)
        out[i] = (char)(0x80 | (code & 0x3f));
    *out = (char)(length == 1 ? code : 0xff00 >> length | code);
    return length;
}

static void str_copy(struct python_walk *walk, uintptr_t address, char *out, size_t size)
{
    struct python_str str;
    size_t length = str_view(walk, address, &str) ? str.length : 0, used = 0;

    for (size_t i = 0; i < length && used + 4 < size; i++) {
        uint32_t code = str.width == 1   ? FIELD(uint8_t, str.data, i)
                        : str.width == 2 ? FIELD(uint16_t, str.data, 2 * i)
                                         : FIELD(uint32_t, str.data, 4 * i);

        used += utf8_put(out + used, code ?: '?');
    }
    if (!used)
        out[used++] = '?';
    out[used] = '\0';
}

static uint32_t line_find(struct python_walk *walk, const struct python_frame *frame,
                          const char *code, struct line_search *last)
{
    uintptr_t address = FIELD(uintptr_t, code, python.layout->code_lines);
    char header_room[BYTES_DATA];
    const char *header = object_view(walk, address, python.bytes_type, BYTES_DATA, header_room);
    size_t size = header ? MIN(FIELD(size_t, header, OBJECT_LENGTH), LINE_TABLE_LIMIT_BYTES) : 0;
    void *room = walk->foreign ? malloc(size + 1) : NULL;
    const void *table = bytes_view(walk, address + BYTES_DATA, size, room);
    uint32_t line = 0;

    if (last->code_id != frame->code_id || last->cursor.instruction > frame->instruction)
        *last = (struct line_search){
            frame->code_id, {.line = FIELD(int32_t, code, python.layout->code_first_line)}};
    if (table)
        line = (is_3_10() ? line_table_find : location_table_find)(table, size, &last->cursor,
                                                                   frame->instruction);
    free(room);
    return line;
}

bool python_frame_locate(struct python_walk *walk, const struct python_frame *frame,
                         struct python_place *place)
{
    const struct layout *layout = python.layout;
    char room[HEADER_BYTES];
    const char *code = object_view(walk, frame->code, python.code_type, layout->code_size, room);

    if (!code || code_identify(walk, frame->code, code) != frame->code_id)
        return false;
    str_copy(walk, FIELD(uintptr_t, code, layout->code_file), place->file, sizeof place->file);
    str_copy(walk, FIELD(uintptr_t, code, layout->code_name), place->function,
             sizeof place->function);
    place->line = line_find(walk, frame, code,
                            &place->searches[hash_mix(frame->code_id) % LENGTH(place->searches)]);
    return !walk->failed;
}
