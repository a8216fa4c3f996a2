#include "report/html/plot.h"

#include <math.h>
#include <string.h>

#include "base/embed.h"
#include "base/names.h"
#include "base/number.h"
#include "report/format/figures.h"
#include "report/html/html.h"
#include "report/prediction.h"

extern const char plot_css[];
EMBED(plot_css, "report/html/page/plot.css");

/* A chart's geometry, in the units of its view box. */
enum {
    CHART_WIDTH = 812,
    CHART_HEIGHT = 310,
    AREA_LEFT = 56,
    AREA_RIGHT = CHART_WIDTH - 4,
    AREA_TOP = 14,
    AREA_BOTTOM = CHART_HEIGHT - 28,
    MOST_LABELS = 16, /* along the bottom */
    COLOURS = 8,      /* in plot.css */
};

struct chart_point {
    uint32_t place, series; /* both count from 1 */
    struct gain level;
};

/* The sweep seen along one option: its values are the places, and settings that agree in all else
 * are a series. */
struct chart {
    const struct change *option;
    const struct setting *settings;
    size_t setting_count;
    struct names places, series;
    ARRAY(struct chart_point) points;
    struct gain baseline;
    double tick, top;
};

static bool has_steps(const struct answer *answer)
{
    return answer->baseline.summary.steps_per_s > 0;
}

/* A height in a chart: the throughput, or for a trace without steps the speed-up. */
static struct gain level_of(const struct answer *answer, const struct outcome *outcome)
{
    const struct summary *run = &outcome->summary;

    if (!has_steps(answer))
        return outcome_gain(outcome);
    return (struct gain){run->steps_per_s, run->steps_per_s_low, run->steps_per_s_high};
}

static bool same_option(const struct change *a, const struct change *b)
{
    return a->kind == b->kind && (!a->selector || !strcmp(a->selector, b->selector));
}

/* Whether the COUNT SETTINGS give OPTION any value but its own. */
static bool option_varies(const struct change *option, const struct setting *settings, size_t count)
{
    for (size_t i = 0; option->value && i < count; i++)
        array_each (change, &settings[i].changes)
            if (same_option(change, option) && strcmp(change->value, option->value) != 0)
                return true;
    return false;
}

/* Adds SETTING to CHART, if it has the chart's option. */
static void point_add(struct chart *chart, const struct setting *setting, struct gain level)
{
    struct setting others = {0}; /* borrows its strings */
    const struct change *own = NULL;

    array_each (change, &setting->changes) {
        if (!own && same_option(change, chart->option))
            own = change;
        else if (option_varies(change, chart->settings, chart->setting_count))
            array_push(&others.changes, *change);
    }
    if (own && isfinite(level.value)) {
        char *label = setting_text(&others);
        struct chart_point point = {
            .place = names_add(&chart->places, own->value),
            .series = names_add(&chart->series, *label ? label : " "),
            .level = level,
        };

        array_push(&chart->points, point);
        free(label);
    }
    array_free(&others.changes);
}

static double level_reach(struct gain level)
{
    return isfinite(level.high) ? MAX(level.high, level.value) : level.value;
}

/* Picks round ticks from zero up past every bound. */
static void chart_scale(struct chart *chart)
{
    double highest = level_reach(chart->baseline);

    array_each (point, &chart->points)
        highest = fmax(highest, level_reach(point->level));
    if (!isfinite(highest) || highest <= 0)
        highest = 1;

    double power = pow(10, floor(log10(highest / 6))), least = highest / 6 / power;

    chart->tick = power * (least <= 2 ? 2 : least <= 5 ? 5 : 10);
    chart->top = chart->tick * ceil(highest / chart->tick);
}

/* An unbounded level runs to the chart's edge. */
static double chart_y(const struct chart *chart, double value)
{
    return AREA_BOTTOM - (AREA_BOTTOM - AREA_TOP) * fmin(fmax(value / chart->top, 0), 1);
}

static double place_width(const struct chart *chart)
{
    return (double)(AREA_RIGHT - AREA_LEFT) / chart->places.texts.count;
}

static double place_x(const struct chart *chart, uint32_t place)
{
    return AREA_LEFT + place_width(chart) * (place - 0.5);
}

/* Series stand side by side, so that their bounds do not hide each other. */
static double point_x(const struct chart *chart, const struct chart_point *point)
{
    double count = chart->series.texts.count, pitch = fmin(12, place_width(chart) / 2 / count);

    return place_x(chart, point->place) + pitch * (point->series - (count + 1) / 2);
}

static void axes_write(FILE *out, const struct chart *chart)
{
    uint32_t places = chart->places.texts.count, stride = (places - 1) / MOST_LABELS + 1;

    for (int i = 0; i <= lround(chart->top / chart->tick); i++) {
        double y = chart_y(chart, i * chart->tick);

        fprintf(out,
                "<line class=\"grid\" x1=\"%d\" x2=\"%d\" y1=\"%.1f\" y2=\"%.1f\"/>"
                "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%g</text>\n",
                AREA_LEFT, AREA_RIGHT, y, y, AREA_LEFT - 8, y + 4, i * chart->tick);
    }
    for (uint32_t place = 1; place <= places; place += stride) {
        fprintf(out, "<text class=\"place\" x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">",
                place_x(chart, place), AREA_BOTTOM + 20);
        html_text(out, names_get(&chart->places, place));
        fputs("</text>\n", out);
    }
}

static void baseline_write(FILE *out, const struct chart *chart)
{
    double y = chart_y(chart, chart->baseline.value), top = chart_y(chart, chart->baseline.high);

    fprintf(out,
            "<g class=\"baseline\"><rect x=\"%d\" y=\"%.1f\" width=\"%d\" height=\"%.1f\"/>"
            "<line x1=\"%d\" x2=\"%d\" y1=\"%.1f\" y2=\"%.1f\"/>"
            "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">unchanged</text></g>\n",
            AREA_LEFT, top, AREA_RIGHT - AREA_LEFT,
            fmax(chart_y(chart, chart->baseline.low) - top, 0), AREA_LEFT, AREA_RIGHT, y, y,
            AREA_RIGHT, y - 5);
}

static void series_write(FILE *out, const struct chart *chart, uint32_t series)
{
    fprintf(out, "<g class=\"series colour-%u\"><polyline points=\"", (series - 1) % COLOURS);
    array_each (point, &chart->points)
        if (point->series == series)
            fprintf(out, "%.1f,%.1f ", point_x(chart, point), chart_y(chart, point->level.value));
    fputs("\"/>\n", out);
    array_each (point, &chart->points) {
        struct gain level = point->level;
        double x = point_x(chart, point);

        if (point->series == series)
            fprintf(out,
                    "<line x1=\"%.1f\" x2=\"%.1f\" y1=\"%.1f\" y2=\"%.1f\"/>"
                    "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"4.5\">"
                    "<title>%.4g (%.4g to %.4g)</title></circle>\n",
                    x, x, chart_y(chart, level.low), chart_y(chart, level.high), x,
                    chart_y(chart, level.value), level.value, level.low, level.high);
    }
    fputs("</g>\n", out);
}

static void chart_write(FILE *out, const struct chart *chart, const char *measure)
{
    fprintf(out, "<h2>%s against %s", measure, change_types[chart->option->kind].axis);
    if (chart->option->selector) {
        fputc(' ', out);
        html_text(out, chart->option->selector);
    }
    fprintf(out, "</h2>\n<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">\n", CHART_WIDTH,
            CHART_HEIGHT, measure);
    axes_write(out, chart);
    baseline_write(out, chart);
    for (uint32_t series = 1; series < names_count(&chart->series); series++)
        series_write(out, chart, series);
    fputs("</svg>\n<ul class=\"legend\">\n", out);
    for (uint32_t i = 0; chart->series.texts.count > 1 && i < chart->series.texts.count; i++) {
        fprintf(out, "<li class=\"colour-%u\"><code>", i % COLOURS);
        html_text(out, chart->series.texts.items[i]);
        fputs("</code></li>\n", out);
    }
    fputs("</ul>\n", out);
}

/* Writes the chart along OPTION. */
static void option_plot(FILE *out, const struct change *option, const struct answer *answer,
                        const struct setting *settings)
{
    struct chart chart = {.option = option,
                          .settings = settings,
                          .setting_count = answer->changed.count,
                          .baseline = level_of(answer, &answer->baseline)};

    for (uint32_t i = 0; i < answer->changed.count; i++)
        point_add(&chart, &settings[i], level_of(answer, &answer->changed.items[i]));
    if (chart.points.count) {
        chart_scale(&chart);
        chart_write(out, &chart, has_steps(answer) ? "Steps a second" : "Speed-up");
    }
    names_free(&chart.places);
    names_free(&chart.series);
    array_free(&chart.points);
}

static void bounded_write(FILE *out, struct gain gain)
{
    fprintf(out, "<td>%s<td class=\"faint\">", number_show(gain.value).text);
    if (isfinite(gain.high))
        fprintf(out, "%s to %s", number_show(gain.low).text, number_show(gain.high).text);
    else
        fputs("no bounds", out);
}

static void row_write(FILE *out, const char *label, const struct answer *answer, uint32_t row)
{
    const struct outcome *outcome = answer_outcome(answer, row);
    const struct summary *run = &outcome->summary;

    fputs("<tr><td><code>", out);
    html_text(out, *label ? label : "unchanged");
    fputs(row_failed_verification(answer, row) ? "</code> FAILED verification"
          : row_is_unverified(answer, row)     ? "</code> not verified"
                                               : "</code>",
          out);
    if (has_steps(answer)) {
        bounded_write(out, level_of(answer, outcome));
        fprintf(out, "<td>%s<td>%s", duration_show(run->step_p50_ns).text,
                duration_show(run->step_p99_ns).text);
    } else {
        fprintf(out, "<td>%s", duration_show(run->span_ns).text);
    }
    bounded_write(out, outcome_gain(outcome));
    fputc('\n', out);
}

static void settings_tabulate(FILE *out, const struct answer *answer,
                              const struct setting *settings)
{
    fprintf(out, "<h2>Every setting</h2>\n<table>\n<tr><th>Setting%s<th>Speed-up<th>Bounds\n",
            has_steps(answer) ? "<th>Steps/s<th>Bounds<th>p50<th>p99" : "<th>Span");
    for (uint32_t row = 0; row <= answer->changed.count; row++) {
        char *label = row_changes(settings, row);

        row_write(out, label, answer, row);
        free(label);
    }
    fputs("</table>\n", out);
}

static void items_write(FILE *out, const text_array *texts)
{
    array_each (text, texts) {
        fputs("<li>", out);
        html_text(out, *text);
        fputs("</li>\n", out);
    }
}

static void heading_write(FILE *out, const char *title, const struct answer *answer,
                          const struct warnings *warnings)
{
    fputs("<h1>", out);
    html_text(out, title);
    fputs("</h1>\n<p class=\"faint\">", out);
    if (answer->kernels)
        fprintf(out, "Replayed with %s kernels, %u rounds a setting, on ", answer->kernels,
                answer->rounds);
    else
        fputs("Simulated for ", out);
    html_text(out, *answer->gpu ? answer->gpu : "an unknown GPU");
    fprintf(out, ". The bounds are %s.</p>\n<ul class=\"warnings\">\n",
            answer->kernels ? "95% confidence intervals" : "the model's range");
    items_write(out, &warnings->texts);
    items_write(out, &warnings->notes);
    fputs("</ul>\n", out);
}

void plot_write(FILE *out, const char *title, const struct answer *answer,
                const struct setting *settings, const struct warnings *warnings)
{
    uint32_t count = answer->changed.count;

    html_begin(out, title, plot_css);
    heading_write(out, title, answer, warnings);
    /* A sweep's settings differ in values alone, so any one of them names all the options. */
    for (uint32_t i = 0; count && i < settings[count - 1].changes.count; i++) {
        const struct change *option = &settings[count - 1].changes.items[i];
        bool plotted = change_types[option->kind].axis &&
                       (count == 1 || option_varies(option, settings, count));

        if (plotted)
            option_plot(out, option, answer, settings);
    }
    settings_tabulate(out, answer, settings);
    html_end(out);
}
