/* weir calibrate: measures a GPU's costs into a profile for the simulator. */
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/common/cli.h"
#include "gpu/calibrate.h"

enum {
    OPTION_DEVICE = 256,
    OPTION_JSON,
};

struct calibrate_arguments {
    const char *output;
    int device;
    bool json;
};

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct calibrate_arguments *arguments = state->input;

    switch (key) {
    case 'o':
        arguments->output = arg;
        return 0;
    case OPTION_DEVICE:
        arguments->device = cli_integer(state, "--device", arg, 0, INT16_MAX);
        return 0;
    case OPTION_JSON:
        arguments->json = true;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp argp = {
    .options =
        (const struct argp_option[]){
            {"output", 'o', "FILE", 0, "Also write the profile to FILE", 0},
            {"device", OPTION_DEVICE, "N", 0, "Measure GPU number N (default: 0)", 0},
            {"json", OPTION_JSON, NULL, 0, "Print the profile as JSON", 0},
            {0},
        },
    .parser = option_parse,
    .doc = "Measure what launches, events, graphs and copies cost on this machine's GPU, for the "
           "simulator. It takes a few seconds, and wants the GPU to itself."
           "\vExample:\n  weir calibrate -o this.profile",
};

/* Made from the text of the profile's file, so that the two have the same keys. */
static void json_print(const struct gpu_profile *profile, const struct warnings *warnings)
{
    struct json json = {.out = stdout};
    struct text_buffer buffer;

    gpu_profile_write(profile, text_buffer_open(&buffer));

    char *text = text_buffer_close(&buffer);

    json_open_object(&json, NULL);
    json_string(&json, "name", profile->name);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        const char *key = strsep(&line, " ");

        if (line && strcmp(key, "name") != 0)
            json_integer(&json, key, strtoll(line + strlen("= "), NULL, 10));
    }
    json_warnings(&json, warnings);
    json_close_object(&json);
    free(text);
}

int cmd_calibrate(int argc, char **argv, struct error *err)
{
    struct calibrate_arguments arguments = {0};
    struct warnings warnings = {0};
    struct gpu_profile profile;
    struct outfile *out = NULL;
    int rc = -1;

    if (cli_parse(&argp, argc, argv, 0, &arguments, err) ||
        (arguments.output &&
         !(out = output_open(arguments.output, OUTPUT_GPU_PROFILE, NULL, err))) ||
        gpu_calibrate(&profile, arguments.device, &warnings, err))
        goto done;
    profile.host = cpu_contention_measure();
    warnings_print(&warnings);
    if (!arguments.json)
        gpu_profile_write(&profile, stdout);
    else
        json_print(&profile, &warnings);
    if (out)
        gpu_profile_write(&profile, outfile_stream(out));
    rc = out ? outfile_commit(out, err) : STATUS_OK;
done:
    outfile_close(out);
    warnings_free(&warnings);
    return rc;
}
