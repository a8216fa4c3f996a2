/* Sites in words. They hold the user's text, to be escaped. */
#pragma once

#include "base/json.h"
#include "report/format/wording.h"
#include "trace/stacks.h"

/* "train.py:58 in main"; or an operator's name. */
struct sentence frame_show(const struct trace *trace, uint32_t index);

/* "at train.py:58 in main, through loader.py:70 in fetch (aten::item)"; "" for no site. */
struct sentence site_show(const struct trace *trace, struct site site);

/* The source of a frame's line, without its indentation. "" unless weir recorded TRACE on this
 * machine, and the file has not changed since: a trace holds no source, as it may be shared. */
struct sentence frame_source(const struct trace *trace, uint32_t index);

/* Writes the keys file, line, function, user, library and operator into an open object. */
void json_site(struct json *json, const struct trace *trace, struct site site);
