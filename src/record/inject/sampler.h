/* Samples the stacks of Python threads in their long gaps between CUDA calls.
 *
 * The stack of a call says where the host was just before it, but not what a data loader did for
 * the milliseconds before that. So a thread of ours looks at each thread that has been away from
 * CUDA for a while, without stopping it. A loop that launches all the time is never looked at, and
 * the longer a gap lasts, the more rarely it is. */
#pragma once

/* Starts that thread, if stacks_attach() has found an interpreter that it knows. */
void sampler_attach(void);
