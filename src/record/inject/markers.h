/* The windows and steps that a program marks itself, as Python's weir.window() and weir.step() do.
 * The program finds these functions by name, and may call them before CUDA starts. */
#pragma once

/* The process records while any thread is between these two. */
void weir_window_begin(void);
void weir_window_end(void);

/* Each ends the calling thread's step, if it has one. */
void weir_step_begin(void);
void weir_step_end(void);

/* Recording has begun: applies the windows that were marked until now. */
void markers_attach(void);
