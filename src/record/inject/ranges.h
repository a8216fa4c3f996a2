/* NVTX ranges. NVTX calls us directly, and may do so before CUDA starts. */
#pragma once

/* The window closes, and may open again. Ranges that end meanwhile have ended now. */
void ranges_interrupt(void);
