/* NVTX's push and pop on the calling thread, for ranges of our own. A DOMAIN is any address. */
#pragma once

int ranges_push(const void *domain, const char *text);
int ranges_pop(const void *domain);
