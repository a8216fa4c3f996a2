/* weir doctor: what this machine can do, and what it lacks. */
#include "base/json.h"
#include "base/time.h"
#include "cli/common/cli.h"
#include "gpu/system_probe.h"
#include "record/launcher/locate.h"
#include "replay/footprint/footprint.h"
#include "report/format/table.h"

enum {
    OPTION_JSON = 256
};

struct doctor_report {
    struct system_probe machine;
    struct error recorder, sanitizer;
    char recorder_path[PATH_MAX];
};

/* Some commands, and what keeps them from working; NULL if nothing does. */
struct ability {
    const char *key, *commands, *obstacle;
};

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    (void)arg;
    if (key != OPTION_JSON)
        return ARGP_ERR_UNKNOWN;
    *(bool *)state->input = true;
    return 0;
}

static const struct argp argp = {
    .options =
        (const struct argp_option[]){
            {"json", OPTION_JSON, NULL, 0, "Print the report as JSON", 0},
            {0},
        },
    .parser = option_parse,
    .doc = "Say what this machine can do, and what it lacks. The exit status is 3 unless it can "
           "both record and replay."
           "\vExample:\n  weir doctor",
};

static const char *problem_of(const struct error *part)
{
    return part->status ? part->text : NULL;
}

static struct shown version_show(int version)
{
    struct shown shown;

    snprintf(shown.text, sizeof shown.text, "%d.%d", version / 1000, version % 1000 / 10);
    return shown;
}

static void part_json_open(struct json *json, const char *key, const struct error *part)
{
    json_open_object(json, key);
    json_boolean(json, "works", !part->status);
    json_string(json, "problem", problem_of(part));
}

static void gpus_json_print(struct json *json, const struct system_probe *machine)
{
    json_open_array(json, "gpus");
    for (const struct gpu_facts *gpu = machine->gpus; gpu < machine->gpus + machine->gpu_count;
         gpu++) {
        json_open_object(json, NULL);
        json_string(json, "name", gpu->name);
        json_integer(json, "compute_major", gpu->compute_major);
        json_integer(json, "compute_minor", gpu->compute_minor);
        json_integer(json, "sm_count", gpu->sm_count);
        json_integer(json, "memory_bytes", gpu->memory_bytes);
        json_boolean(json, "exclusive", gpu->exclusive);
        json_close_object(json);
    }
    json_close_array(json);
}

static void json_print(const struct doctor_report *report, const struct ability *abilities)
{
    const struct system_probe *machine = &report->machine;
    struct json json = {.out = stdout};

    json_open_object(&json, NULL);
    part_json_open(&json, "driver", &machine->driver);
    json_string(&json, "cuda_version",
                machine->driver_version ? version_show(machine->driver_version).text : NULL);
    json_close_object(&json);
    gpus_json_print(&json, machine);
    part_json_open(&json, "kernels", &machine->kernels);
    json_close_object(&json);
    part_json_open(&json, "cupti", &machine->cupti);
    json_string(&json, "path", machine->cupti.status ? NULL : machine->cupti_path);
    json_integer(&json, "api_version", machine->cupti_version);
    json_close_object(&json);
    part_json_open(&json, "recorder", &report->recorder);
    json_string(&json, "path", report->recorder.status ? NULL : report->recorder_path);
    json_close_object(&json);
    part_json_open(&json, "sanitizer", &report->sanitizer);
    json_close_object(&json);
    json_open_object(&json, "can");
    for (const struct ability *ability = abilities; ability->key; ability++)
        json_boolean(&json, ability->key, !ability->obstacle);
    json_close_object(&json);
    json_close_object(&json);
}

/* Starts a row. Returns true if PART works, and the caller then adds the last cell. */
static bool part_row_start(struct table *table, const char *title, const struct error *part)
{
    table_cells(table, title, part->status ? "missing" : "ok", problem_of(part));
    return !part->status;
}

static void text_print_all(const struct doctor_report *report, const struct ability *abilities)
{
    const struct system_probe *machine = &report->machine;
    struct table parts = {.columns = "lll"}, commands = {.columns = "ll"};

    if (part_row_start(&parts, "driver", &machine->driver))
        table_cell(&parts, "for CUDA up to %s", version_show(machine->driver_version).text);
    for (uint32_t i = 0; i < machine->gpu_count; i++) {
        const struct gpu_facts *gpu = &machine->gpus[i];

        table_cell(&parts, "GPU %u", i);
        table_cell(&parts, "ok");
        table_cell(&parts, "%s, compute capability %u.%u, %u SMs, %s%s", gpu->name,
                   gpu->compute_major, gpu->compute_minor, gpu->sm_count,
                   size_show(gpu->memory_bytes).text,
                   gpu->exclusive ? ", one process at a time" : "");
    }
    if (!machine->driver.status && part_row_start(&parts, "kernels", &machine->kernels))
        table_cell(&parts, "a stand-in ran on GPU 0");
    if (part_row_start(&parts, "CUPTI", &machine->cupti))
        table_cell(&parts, "%s, API version %u", machine->cupti_path, machine->cupti_version);
    if (part_row_start(&parts, "recorder", &report->recorder))
        table_cell(&parts, "%s", report->recorder_path);
    if (!machine->driver.status && part_row_start(&parts, "Sanitizer", &report->sanitizer))
        table_cell(&parts, "its API loads");
    table_print(&parts, stdout);
    putchar('\n');
    for (const struct ability *ability = abilities; ability->key; ability++) {
        table_cell(&commands, "%s", ability->commands);
        table_cell(&commands, "%s%s", ability->obstacle ? "no: " : "yes",
                   ability->obstacle ? ability->obstacle : "");
    }
    table_print(&commands, stdout);
}

static const char *record_obstacle(const struct doctor_report *report)
{
    if (report->machine.driver.status)
        return "needs a GPU";
    if (report->recorder.status)
        return "needs the recorder";
    return report->machine.cupti.status
               ? "needs CUPTI, unless the program brings its own, as PyTorch does"
               : NULL;
}

static const char *replay_obstacle(const struct system_probe *machine)
{
    if (machine->driver.status)
        return "needs a GPU";
    return machine->kernels.status ? "needs weir's kernels to run" : NULL;
}

int cmd_doctor(int argc, char **argv, struct error *err)
{
    struct doctor_report report = {0};
    char cupti[PATH_MAX];
    bool json = false;

    if (cli_parse(&argp, argc, argv, 0, &json, err))
        return -1;
    system_probe_make(&report.machine, cupti_locate(cupti) ? cupti : NULL);
    recorder_locate(report.recorder_path, &report.recorder);
    if (report.machine.driver.status)
        report.sanitizer = report.machine.driver;
    else
        footprints_check(&report.sanitizer);

    const struct ability abilities[] = {
        {"record", "record", record_obstacle(&report)},
        {"replay", "replay, calibrate", replay_obstacle(&report.machine)},
        {"footprints", "footprints, for --verify and races",
         replay_obstacle(&report.machine)
             ?: report.sanitizer.status ? "needs the Sanitizer API"
                                        : NULL},
        {"simulate", "simulate, and all that reads traces", NULL},
        {0},
    };

    if (json)
        json_print(&report, abilities);
    else
        text_print_all(&report, abilities);
    return abilities[0].obstacle || abilities[1].obstacle ? STATUS_MISSING : STATUS_OK;
}
