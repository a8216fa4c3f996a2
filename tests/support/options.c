#include "support/options.h"

#include <string.h>

#include "base/text.h"

int setting_from_options(struct setting *setting, const char *options, struct error *err)
{
    char *copy = text_copy(options), *rest = copy;
    int rc = 0;

    while (!rc && rest && *rest) {
        const char *option = strsep(&rest, " ");
        enum change_kind kind = 0;

        while (strcmp(option, change_types[kind].option) != 0)
            if (++kind == CHANGE_KINDS)
                abort();
        rc = setting_add(setting, kind, change_types[kind].argument ? strsep(&rest, " ") : NULL,
                         err);
    }
    free(copy);
    return rc;
}

struct graph *graph_with_options(const struct model *model, const char *options,
                                 struct warnings *warnings, struct error *err)
{
    struct setting setting = {0};
    struct graph *graph = setting_from_options(&setting, options, err)
                              ? NULL
                              : setting_apply(&setting, model, warnings, err);

    setting_free(&setting);
    return graph;
}
