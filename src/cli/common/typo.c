#include "cli/common/typo.h"

#include <string.h>

#include "base/text.h"

enum {
    MOST_EDITS = 2,
    NAME_BYTES = 64
};

struct option_search {
    char name[NAME_BYTES]; /* of a long option, without its dashes */
    int key;               /* of a short one */
    const struct argp_option *found, *nearest;
    size_t least_edits;
};

/* As getopt does, this takes the beginning of a name for the name, unless another is exact. */
static void option_weigh(struct option_search *search, const struct argp_option *option)
{
    if (search->key) {
        if (option->key == search->key)
            search->found = option;
        return;
    }
    if (!option->name)
        return;

    size_t edits = text_distance(search->name, option->name);

    if (text_starts(option->name, search->name) && (!search->found || !edits))
        search->found = option;
    if (edits < search->least_edits) {
        search->least_edits = edits;
        search->nearest = option;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the commands' own tables */
static void options_search(struct option_search *search, const struct argp *argp)
{
    for (const struct argp_option *option = argp->options;
         option && (option->name || option->key || option->doc); option++)
        option_weigh(search, option);
    for (const struct argp_child *child = argp->children; child && child->argp; child++)
        options_search(search, child->argp);
}

int typo_check(const struct argp *argp, char *const *argv, unsigned flags, struct error *err)
{
    static const struct argp_option built_in[] = {{.name = "help"}, {.name = "usage"}, {0}};
    const struct argp all = {.options = built_in,
                             .children = (const struct argp_child[]){{.argp = argp}, {0}}};

    for (char *const *at = argv + 1; *at && strcmp(*at, "--") != 0; at++) {
        const char *word = *at;
        struct option_search search = {.least_edits = MOST_EDITS + 1};
        bool has_value;

        if (word[0] != '-' || !word[1]) {
            if (flags & ARGP_IN_ORDER)
                break;
            continue;
        }
        if (word[1] == '-') {
            snprintf(search.name, sizeof search.name, "%.*s", (int)strcspn(word + 2, "="),
                     word + 2);
            has_value = strchr(word, '=');
        } else {
            search.key = (unsigned char)word[1];
            has_value = word[2];
        }
        options_search(&search, &all);
        if (!search.found && search.nearest)
            return error_set(err, STATUS_INPUT, "no option '--%s': did you mean '--%s'?",
                             search.name, search.nearest->name);
        if (!search.found)
            break;
        if (search.found->arg && !(search.found->flags & OPTION_ARG_OPTIONAL) && !has_value &&
            at[1])
            at++;
    }
    return 0;
}
