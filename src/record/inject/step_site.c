#include "record/inject/step_site.h"

#include "base/map.h"
#include "base/number.h"
#include "record/inject/local.h"
#include "record/inject/python.h"
#include "trace/paths.h"

#define NO_MATCH (NONE - 1)

static struct map lines; /* by code and instruction: the line if it matches, else NO_MATCH */
static uint32_t first_line = NO_MATCH;

static uint32_t frame_line(struct python_walk *walk, const struct python_frame *frame)
{
    static struct python_place place;

    if (!python_frame_locate(walk, frame, &place))
        return NO_MATCH;

    bool matches = control->marker == MARKER_AT
                       ? place_matches(control->pattern, place.file, place.line)
                       : qualified_name_matches(control->pattern, place.function);

    return matches ? place.line : NO_MATCH;
}

int step_site_launch(bool *inside)
{
    struct python_walk walk = python_walk_start(python_thread(), false);
    struct python_frame frame;
    uint32_t outermost = NO_MATCH;

    while (python_walk_next(&walk, &frame)) {
        uint32_t line = map_get(&lines, frame.code_id, frame.instruction);

        if (line == NONE) {
            line = frame_line(&walk, &frame);
            if (map_try_put(&lines, frame.code_id, frame.instruction, line))
                return -1;
        }
        outermost = line == NO_MATCH ? outermost : line;
    }

    bool was_inside = *inside && outermost == first_line;

    first_line = MIN(first_line, outermost);
    *inside = outermost != NO_MATCH && outermost == first_line;
    return *inside && !was_inside;
}
