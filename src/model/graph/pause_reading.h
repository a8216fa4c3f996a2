/* A thread that sleeps until a host function has run shows only a pause, as one that works does. */
#pragma once

enum pause_reading {
    PAUSES_LIKELY,  /* it sleeps where the times suggest that */
    PAUSES_AWAKE,   /* it works all the time, and then waits only where the times prove that */
    PAUSES_ASLEEP,  /* it sleeps wherever it may have */
    PAUSES_IGNORED, /* it never waits, so the graph has only the order that the calls state */
};
