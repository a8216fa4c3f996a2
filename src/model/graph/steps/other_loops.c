/* A loop is selected by a kernel that it launches once in each iteration. Kernels' names can be
 * thousands of characters long, so the selector is the shortest glob of a few of the name's words
 * that matches no other op. */
#include "model/graph/steps/other_loops.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "model/graph/steps/steps.h"

enum {
    LEAST_KINDS = 3,  /* of kernels, in an inner loop worth naming */
    SHORT_NAME = 40,  /* that is given whole */
    LEAST_WORD = 4,   /* characters that say something to a reader */
    MOST_WORDS = 48,  /* of a name, that are tried */
    MOST_CHOSEN = 4,  /* of them, in a glob */
    NAMES_TRIED = 16, /* for each loop */
    GLOB_SIZE = LOOP_SELECTOR_SIZE - sizeof "kernel:",
};

#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

struct name_word {
    const char *text;
    int length;
    bool is_chosen;
};

/* Writes the chosen words with stars around them. False if that is too long. */
static bool glob_write(char *glob, const struct name_word *words, uint32_t count)
{
    size_t length = 1;

    memcpy(glob, "*", 2);
    for (uint32_t i = 0; i < count && length < GLOB_SIZE; i++)
        if (words[i].is_chosen)
            length += snprintf(glob + length, GLOB_SIZE - length, "%.*s*", words[i].length,
                               words[i].text);
    return length < GLOB_SIZE;
}

static uint32_t matches_count(const struct trace *trace, const index_array *names, const char *glob)
{
    uint32_t count = 0;

    array_each (name, names)
        count += text_matches(glob, trace_name(trace, *name));
    return count;
}

/* Writes a glob that matches NAME and no other of NAMES, or returns false. */
static bool glob_find(char *glob, const struct trace *trace, const index_array *names,
                      const char *name)
{
    struct name_word words[MOST_WORDS];
    uint32_t count = 0;

    if (*name && strlen(name) <= SHORT_NAME && !name[strspn(name, WORD_CHARACTERS)])
        return snprintf(glob, GLOB_SIZE, "%s", name);
    for (const char *at = name; *at && count < MOST_WORDS; at += !!*at) {
        size_t length = strspn(at, WORD_CHARACTERS);

        if (length >= LEAST_WORD && !isdigit((unsigned char)*at))
            words[count++] = (struct name_word){at, (int)MIN(length, GLOB_SIZE), false};
        at += length;
    }
    for (int chosen = 0; chosen < MOST_CHOSEN; chosen++) {
        uint32_t best = NONE, fewest = NONE;

        for (uint32_t i = 0; i < count; i++) {
            if (words[i].is_chosen)
                continue;
            words[i].is_chosen = true;

            uint32_t matches =
                glob_write(glob, words, count) ? matches_count(trace, names, glob) : NONE;

            words[i].is_chosen = false;
            if (matches < fewest) {
                best = i;
                fewest = matches;
            }
        }
        if (best == NONE)
            return false;
        words[best].is_chosen = true;
        if (fewest == 1)
            return glob_write(glob, words, count);
    }
    return false;
}

/* Lists the distinct names of TRACE's ops, and counts in LAUNCHES those of THREAD's worker. */
static void op_names_list(index_array *names, uint32_t *launches, const struct trace *trace,
                          uint32_t thread)
{
    array_each (op, &trace->ops) {
        if (launches[op->name] == NONE) {
            launches[op->name] = 0;
            array_push(names, op->name);
        }
        launches[op->name] +=
            op->call != NONE && call_worker(&trace->calls.items[op->call]) == thread;
    }
}

static uint32_t entry_op_name(const struct loop_nest *nest, uint32_t entry)
{
    const struct workers *workers = nest->workers;
    uint32_t call = workers->of_thread[nest->thread].calls.items[nest->positions->items[entry]];

    return workers->trace->ops.items[workers->launches.ops[workers->launches.first[call]]].name;
}

/* Writes the shortest glob for a kernel that comes as often as LOOP's marker, or an empty one. */
static void loop_glob_find(char *best, const struct loop_nest *nest, const struct loop *loop,
                           const index_array *names, const uint32_t *launches)
{
    const struct trace *trace = nest->workers->trace;
    const struct history_entry *entries = nest->history->entries.items;
    uint32_t count = nest->history->markers.items[loop->marker].count, tried = 0;

    *best = 0;
    for (uint32_t i = loop->usual.first; i < loop->usual.end && tried < NAMES_TRIED; i++) {
        uint32_t previous = entries[i].previous[MARKER_NAME];
        char glob[GLOB_SIZE];

        if (entries[i].kind != LAUNCH_KERNEL || (previous != NONE && previous >= loop->usual.first))
            continue;

        uint32_t name = entry_op_name(nest, i);

        if (MAX(launches[name], count) - MIN(launches[name], count) > count / 8)
            continue;
        tried++;
        if (glob_find(glob, trace, names, trace_name(trace, name)) &&
            (!*best || strlen(glob) < strlen(best)))
            memcpy(best, glob, GLOB_SIZE);
    }
}

/* The iterations of LOOP in one of the main loop, or 0 if it is no level worth naming. */
static double per_step(const struct loop_nest *nest, const struct loop *loop)
{
    const struct loop *main = nest->main;
    const struct loop *inner = loop->kernels < main->kernels ? loop : main;
    const struct loop *outer = inner == loop ? main : loop;
    uint32_t count = 0;

    if (loop == main || loop->is_uneven || !loops_nest(loop, main))
        return 0;
    for (uint32_t i = outer->usual.first; inner == loop && i < outer->usual.end; i++)
        for (enum marker_kind kind = 0; kind < MARKER_KINDS; kind++)
            count += nest->history->entries.items[i].markers[kind] == loop->marker;
    array_each (cut, nest->cuts)
        count += outer == loop && *cut >= loop->usual.first && *cut < loop->usual.end;
    if (count < 2 || (inner == loop && loop->kinds < LEAST_KINDS) ||
        3.0 * count * inner->kernels < outer->kernels)
        return 0;
    return inner == loop ? count : 1.0 / count;
}

void other_loops_note(const struct loop_nest *nest)
{
    struct trace *trace = nest->workers->trace;
    uint32_t *launches = indexes_new(names_count(&trace->names)), noted = 0;
    char lines[OTHER_LOOP_LIMIT * (LOOP_SELECTOR_SIZE + 32)];
    index_array names = {0};
    size_t length = 0;
    double previous = 0;

    op_names_list(&names, launches, trace, nest->thread);

    for (uint32_t i = 0; i < nest->loops->count && noted < OTHER_LOOP_LIMIT; i++) {
        double iterations = per_step(nest, &nest->loops->items[i]);
        char glob[GLOB_SIZE];

        if (!iterations || iterations == previous)
            continue;
        loop_glob_find(glob, nest, &nest->loops->items[i], &names, launches);
        if (!*glob)
            continue;
        length +=
            snprintf(lines + length, sizeof lines - length, "%.9g kernel:%s\n", iterations, glob);
        previous = iterations;
        noted++;
    }
    if (noted)
        trace_set_meta(trace, META_OTHER_LOOPS, "%s", lines);
    free(launches);
    array_free(&names);
}

void other_loops_clear(struct trace *trace)
{
    if (trace_meta(trace, META_OTHER_LOOPS))
        trace_set_meta(trace, META_OTHER_LOOPS, "%s", "");
}

uint32_t steps_other_loops(struct other_loop loops[OTHER_LOOP_LIMIT], const struct trace *trace)
{
    const char *line = trace_meta(trace, META_OTHER_LOOPS);
    uint32_t count = 0;

    while (line && count < OTHER_LOOP_LIMIT) {
        char *rest;
        double iterations = strtod(line, &rest);
        const char *end = strchr(rest, '\n');

        /* The text may come from a damaged file. */
        if (!end || *rest != ' ' || end - rest > LOOP_SELECTOR_SIZE ||
            !(iterations >= 1.0 / NONE && iterations <= NONE))
            break;
        loops[count].per_step = iterations;
        snprintf(loops[count++].selector, LOOP_SELECTOR_SIZE, "%.*s", (int)(end - rest - 1),
                 rest + 1);
        line = end + 1;
    }
    return count;
}
