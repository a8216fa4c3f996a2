#include "trace/import/refusal.h"

#include "base/array.h"
#include "base/number.h"
#include "base/text.h"

static bool is_nsight_report(const char *path, const char *head, size_t size)
{
    return head_starts(head, size, "NVIDIA Tegra Profiler Report") ||
           text_ends(path, ".nsys-rep") || text_ends(path, ".qdrep");
}

static int report_refuse(const char *path, bool raw, struct error *err)
{
    struct text_buffer buffer;

    text_print_quoted(text_buffer_open(&buffer), strcmp(path, "-") != 0 ? path : "FILE");

    char *word = text_buffer_close(&buffer);

    if (raw)
        error_set(
            err, STATUS_INPUT,
            "it is a raw capture of Nsight Systems. Convert it, and import the .sqlite file:\n"
            "  QdstrmImporter -i %s -o report.nsys-rep\n"
            "  nsys export --type sqlite report.nsys-rep",
            word);
    else
        error_set(err, STATUS_INPUT,
                  "it is a report of Nsight Systems. Export it, and import the .sqlite file:\n"
                  "  nsys export --type sqlite %s",
                  word);
    free(word);
    return -1;
}

static bool head_holds(const char *head, size_t size, const char *part)
{
    return memmem(head, size, part, strlen(part));
}

/* The JSON of rocprofv3 and of rocprof, and the headings of their tables. */
static bool is_rocprof(const char *head, size_t size)
{
    static const char *const starts[] = {"\"Kind\",\"Agent_Id\"",
                                         "\"Domain\",\"Function\"",
                                         "\"Index\",\"KernelName\"",
                                         "Index,KernelName,",
                                         "\"Name\",\"Calls\",\"TotalDurationNs\"",
                                         "Dispatch_ID,GPU_ID,"};

    for (size_t i = 0; i < LENGTH(starts); i++)
        if (size >= strlen(starts[i]) && !memcmp(head, starts[i], strlen(starts[i])))
            return true;
    return head_holds(head, size, "\"rocprofiler-sdk-tool\"") ||
           head_holds(head, size, "\"CPU HIP API\"") || head_holds(head, size, "\"CPU HSA API\"");
}

/* Whether the start of HEAD has a protobuf's field 2, with the name of a host or a device. */
static bool names_plane(const char *head, size_t size)
{
    const char *field = memchr(head, 0x12, MIN(size, 16));
    size_t rest = field ? MIN(size - (field - head), 12) : 0;

    return rest && (head_holds(field, rest, "/host:") || head_holds(field, rest, "/device:"));
}

int foreign_refuse(const char *path, const char *head, size_t size, struct error *err)
{
    /* An XSpace starts with its first plane, in a byte that JSON would take for a line feed. */
    bool is_xplane = *head == '\n' && (text_ends(path, ".xplane.pb") || names_plane(head, size));

    if (is_xplane)
        return error_set_kind(err, STATUS_INPUT, ERROR_NOT_A_PROFILE,
                              "it is an .xplane.pb file of XLA's profiler, which weir does not "
                              "read; import the .trace.json.gz that JAX writes beside it");
    if (text_ends(path, ".pftrace"))
        return error_set_kind(err, STATUS_INPUT, ERROR_NOT_A_PROFILE,
                              "it is a binary Perfetto trace, such as rocprof writes, which weir "
                              "does not read; profile with the PyTorch profiler");
    if (is_rocprof(head, size))
        return error_set_kind(err, STATUS_INPUT, ERROR_NOT_A_PROFILE,
                              "it is a rocprof file " OF_ROCM);
    return 0;
}

int unknown_refuse(const char *path, const char *head, size_t size, struct error *err)
{
    if (text_ends(path, ".qdstrm") || is_nsight_report(path, head, size))
        return report_refuse(path, text_ends(path, ".qdstrm"), err);
    if (head_starts(head, size, "\xff\xfe") || head_starts(head, size, "\xfe\xff"))
        return error_set(err, STATUS_INPUT,
                         "it is UTF-16 text; convert it with `iconv -f UTF-16 -t UTF-8`");
    if (head_starts(head, size, "PK\3\4") || (size > 262 && !memcmp(head + 257, "ustar", 5)))
        return error_set(err, STATUS_INPUT, "it is an archive; unpack it first");
    if (head_starts(head, size, "\x28\xb5\x2f\xfd") || head_starts(head, size, "BZh") ||
        head_starts(head, size, "\xfd\x37zXZ"))
        return error_set(err, STATUS_INPUT, "it is compressed, but not with gzip; unpack it first");
    return error_set_kind(
        err, STATUS_INPUT, ERROR_NOT_A_PROFILE,
        "it is %s: at byte 0 it starts as neither a profile of PyTorch or XLA (JSON), an export "
        "of Nsight Systems (SQLite) nor a weir trace",
        *head == '<' ? "XML or HTML, with no trace in it" : "of an unknown format");
}
