/* NVTX's push and pop on the calling thread, for ranges of our own. A DOMAIN is any address. */
#pragma once

#include <stdbool.h>

int ranges_push(const void *domain, const char *text);
int ranges_pop(const void *domain);

/* While MUTED, NCCL's ranges on the calling thread are ignored, as the calls are our own. */
void ranges_mute(bool muted);
