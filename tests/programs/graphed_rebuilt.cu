/* The kernels of graphed.cu with other code, and a variable that any of them might write. */
#define SCRAMBLE_ROUNDS 1999
#include "graphed.cu"

__device__ uint32_t errors;
