/* What the importers refuse. Each limit is far above what real profiles need; doc/import.md states
 * them. */
#pragma once

enum {
    LIMIT_NESTING = 128,
    LIMIT_NAME_BYTES = 1 << 20,
    LIMIT_EVENT_BYTES = 4 << 20, /* also of any one string or number */
    LIMIT_GZIP_LAYERS = 4,
    /* Beyond its first LIMIT_INFLATION_FREE_BYTES, a file may inflate LIMIT_INFLATION times. */
    LIMIT_INFLATION = 400,
    LIMIT_INFLATION_FREE_BYTES = 32 << 20,
};
