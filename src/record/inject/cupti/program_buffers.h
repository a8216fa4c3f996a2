/* The activity records of the program's own profiler.
 *
 * CUPTI fills only the recorder's buffers, which are small and come back many times a second. The
 * records that the program wants are copied from them into buffers of its own. Its first records
 * may be of ops from just before it asked. */
#pragma once

#include <cupti.h>
#include <stdbool.h>

void program_buffers_register(CUpti_BuffersCallbackRequestFunc request,
                              CUpti_BuffersCallbackCompleteFunc complete);

/* CUPTI keeps the recorder's clock, and the times in the copies are converted to CLOCK's. */
void program_buffers_set_clock(CUpti_TimestampCallbackFunc clock);

/* The time on the program's clock. */
uint64_t program_buffers_now(void);

/* The program has enabled KIND. Records come late, so it gets them until the first
 * program_buffers_flush() after it has disabled that again. */
void program_buffers_expect(CUpti_ActivityKind kind);

/* Copies what the program expects from a buffer that CUPTI has completed. */
void program_buffers_copy(uint8_t *buffer, size_t valid_size);

/* Hands over what has been copied. */
void program_buffers_flush(void);
