/* Samples the stacks of Python threads in their long gaps between CUDA calls.
 *
 * The stack of a call says where the host was just before it, but not what a data loader did for
 * the milliseconds before that. So a thread of ours looks at each thread that has been away from
 * CUDA for a while, without stopping it. The longer a gap lasts, the more rarely it does.
 *
 * In gaps of any length it also counts how often the thread has the GIL, which takes one read. A
 * short gap is rarely hit, but in proportion to its length, so the counts add up to shares of time.
 */
#pragma once

/* Starts that thread, if stacks_attach() has found an interpreter that it knows. */
void sampler_attach(void);
