/* Reads the objects of a trace's event array so that damage to one does not spread. */
#pragma once

#include "trace/import/anomalies.h"
#include "trace/import/json/lexer.h"

/* Takes the members of an object that has been entered. It may be called twice for one event, and
 * must start afresh each time. */
typedef void event_reader(struct lexer *lexer, void *event);

enum event_outcome {
    EVENT_READ,  /* all its tokens last until the next call on the lexer */
    EVENT_LOST,  /* its quotes made no sense; the lexer stands after it */
    EVENT_FAULT, /* the lexer says which */
};

/* Reads the item that lexer_item() has just found. */
enum event_outcome event_read(struct lexer *lexer, event_reader *read, void *event);

/* Adds to ANOMALIES what a LEXER that has finished put up with, and notes in TRACE if its input was
 * cut short. */
void events_count_repairs(const struct lexer *lexer, struct anomaly_counts *anomalies,
                          struct trace *trace);
