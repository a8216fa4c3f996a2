/* Every function that weir looks for is there. Those that no other file defines fail. */
#include <cuda.h>

#define FUNCTION(name, suffix, version)                                                            \
    __attribute__((weak)) int absent_##name(void) __asm__(#name #suffix);                          \
    int absent_##name(void)                                                                        \
    {                                                                                              \
        return CUDA_ERROR_NOT_SUPPORTED;                                                           \
    }
#include "kernels/driver.def"
