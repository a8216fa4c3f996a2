/* Rewires the program's CUDA graphs by the launcher's plan, or makes outlines of them for
 * `weir tune`. Launches are not watched for it, once CUPTI can be detached. */
#pragma once

#include <cupti.h>
#include <stdbool.h>

/* Starts, if the launcher asks for it. On failure it notes why in the spool. */
bool rewire_attach(void);

/* For CUPTI's resource callbacks. They call no driver function. */
void rewire_code_loaded(const CUpti_ModuleResourceData *module);
void rewire_context_destroying(CUcontext context);

/* Follows CALL if it is at SITE. The rest of the recorder should see graphs as they are rewired, so
 * this comes first on entry, and last on exit. */
void rewire_observe(uint32_t callback, const CUpti_CallbackData *call, CUpti_ApiCallbackSite site);
