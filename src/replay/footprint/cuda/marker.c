#include "replay/footprint/cuda/marker.h"

#include "base/embed.h"
#include "base/number.h"

EMBED(marks_fatbin, "marks.fatbin");
extern const char marks_fatbin[];

_Static_assert(+MARK_READ == ACCESS_READ && +MARK_WRITE == ACCESS_WRITE &&
                   +MARK_ATOMIC == ACCESS_ATOMIC,
               "a run's access becomes a mem_access's");

enum {
    SLOTS_PER_PAGE = 6, /* for three kinds of access, in a table that is half empty */
    SPARE_SLOTS = 1024, /* for pages outside the regions */
    FINE_SLOT_LIMIT = 1 << 20,
    COARSE_SLOT_LIMIT = 1 << 28,
    BITMAP_BYTES = MARK_PAGE_BYTES / 8,
    SPARE_RUNS = 8 * RANGE_LIMIT,
};

static const char *const kernel_names[MARKER_KERNELS] = {
    "weir_marks_collect",  "weir_marks_clear",   "weir_outputs_save",    "weir_outputs_restore",
    "weir_outputs_poison", "weir_outputs_judge", "weir_outputs_compare",
};

static int kernels_load(struct access_marker *marker, struct error *err)
{
    CUmodule module;

    if (CU(err, cuModuleLoadData, &module, marks_fatbin))
        return -1;
    for (int i = 0; i < MARKER_KERNELS; i++)
        if (CU(err, cuModuleGetFunction, &marker->kernels[i], module, kernel_names[i]))
            return -1;
    return 0;
}

static int zeros_allocate(uint64_t *address, size_t size_bytes, struct error *err)
{
    CUdeviceptr made;

    if (CU(err, cuMemAlloc, &made, size_bytes))
        return -1;
    *address = made;
    return CU(err, cuMemsetD8Async, made, 0, size_bytes, NULL);
}

static uint32_t slots_count(const struct marks *marks)
{
    return marks->fine_count + marks->coarse_count;
}

int marker_open(struct access_marker *marker, const struct capture *capture, struct error *err)
{
    struct collect_arguments *job = &marker->job;
    struct marks *marks = &job->marks;
    size_t free_bytes, total_bytes, wanted = SPARE_SLOTS;

    if (kernels_load(marker, err) || CU(err, cuMemGetInfo, &free_bytes, &total_bytes))
        return -1;
    array_each (region, &capture->regions)
        wanted += ((size_t)region->size_bytes / MARK_PAGE_BYTES + 2) * SLOTS_PER_PAGE;
    marks->coarse_count = (uint32_t)MIN(wanted, COARSE_SLOT_LIMIT);
    marks->fine_count =
        (uint32_t)CLAMP(free_bytes / 3 / BITMAP_BYTES, 1, MIN(wanted, FINE_SLOT_LIMIT));
    job->capacity = slots_count(marks) / 2 + marks->fine_count + SPARE_RUNS;
    marker->runs = zeroed_new(job->capacity, sizeof *marker->runs);

    uint64_t on, off;

    if (zeros_allocate(&marks->keys, slots_count(marks) * sizeof(uint64_t), err) ||
        zeros_allocate(&marks->bitmaps, (size_t)marks->fine_count * BITMAP_BYTES, err) ||
        zeros_allocate(&marks->tally, sizeof(struct mark_tally), err) ||
        zeros_allocate(&job->runs, job->capacity * sizeof *marker->runs, err) ||
        zeros_allocate(&on, sizeof *marks, err) || zeros_allocate(&off, sizeof *marks, err)) {
        error_prefix_kind(err, ERROR_CAPTURE,
                          "the GPU has no room for footprints beside the capture");
        return -1;
    }
    marker->on = on;
    marker->off = off;
    return CU(err, cuMemcpyHtoD, on, marks, sizeof *marks);
}

int marker_launch(const struct access_marker *marker, enum marker_kernel kernel, uint32_t blocks,
                  void *arguments, struct error *err)
{
    return CU(err, cuLaunchKernel, marker->kernels[kernel], blocks, 1, 1, MARK_THREADS, 1, 1, 0,
              NULL, &arguments, NULL);
}

static int slots_visit(struct access_marker *marker, enum marker_kernel kernel, struct error *err)
{
    return marker_launch(marker, kernel, DIVIDE_UP(slots_count(&marker->job.marks), MARK_THREADS),
                         &marker->job, err);
}

/* Lists the runs on the GPU, giving up the detail of the most crowded pages until all fit. */
static int runs_list(struct access_marker *marker, struct mark_tally *sum, struct error *err)
{
    struct collect_arguments *job = &marker->job;
    struct mark_tally tally;

    for (job->page_run_limit = MARK_PAGE_BYTES; job->page_run_limit; job->page_run_limit /= 8) {
        if (slots_visit(marker, MARKS_COLLECT, err) ||
            CU(err, cuMemcpyDtoH, &tally, job->marks.tally, sizeof tally) ||
            CU(err, cuMemsetD8Async, job->marks.tally, 0, sizeof tally, NULL))
            return -1;
        sum->influenced |= tally.influenced;
        marker->cramped |= tally.coarse;
        sum->runs = tally.runs;
        if (tally.lost)
            break;
        if (tally.runs <= job->capacity)
            return 0;
    }
    return error_set_kind(err, STATUS_INPUT, ERROR_CAPTURE,
                          "it touches far more memory than the capture has");
}

int marker_collect(struct access_marker *marker, uint32_t captured_op,
                   mem_access_array *mem_accesses, bool *influenced, struct error *err)
{
    struct mark_tally tally = {0};

    if (runs_list(marker, &tally, err) ||
        (tally.runs && (CU(err, cuMemcpyDtoH, marker->runs, marker->job.runs,
                           tally.runs * sizeof *marker->runs) ||
                        slots_visit(marker, MARKS_CLEAR, err))))
        return -1;
    if (influenced)
        *influenced = tally.influenced;
    mem_accesses->count = 0;
    if (array_try_reserve(mem_accesses, tally.runs))
        return error_memory(err);
    for (const struct mark_run *run = marker->runs; run < marker->runs + tally.runs; run++)
        if (run->address < ADDRESS_LIMIT)
            mem_accesses->items[mem_accesses->count++] = (struct mem_access){
                run->address, run->size_bytes, captured_op, run->access, run->exact};
    mem_accesses_thin(mem_accesses);
    return 0;
}
