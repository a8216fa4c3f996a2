/* For a test of the architectures that a release is built for. */
#include "kernels/delay.cu"
