/* Runs a kernel that was built as those of a release are: compressed, and for every architecture.
 */
#include "base/embed.h"
#include "program.h"

extern const char portable_fatbin[];
EMBED(portable_fatbin, "portable.fatbin");

int main(void)
{
    CUmodule module;
    CUfunction kernel;

    cuda_start();
    MUST(cuModuleLoadData, &module, portable_fatbin);
    MUST(cuModuleGetFunction, &kernel, module, "weir_delay");
    expect(!delay_launch(kernel, NULL, 0, &(struct error){0}) && !cu.cuCtxSynchronize());
    return 0;
}
