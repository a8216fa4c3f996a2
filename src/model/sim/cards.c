#include "model/sim/cards.h"

#include "base/number.h"
#include "model/occupancy.h"
#include "model/sim/fit.h"

enum {
    QUIET_TURNS = 512,
    MOST_DOUBLINGS = 30,
};

/* Finds or adds the context of PROCESS on GPU. */
static uint32_t context_find(struct cards *cards, struct map *known, uint32_t gpu, uint32_t process)
{
    uint32_t index = map_get(known, gpu, process);

    if (index != NONE)
        return index;
    index = cards->context_count;
    if (map_put(known, gpu, process, index))
        return NONE;
    cards->context_count++;

    struct card *card = &cards->cards[gpu];
    struct context *context = &cards->contexts[index];

    context->card = gpu;
    context->following = index;
    if (card->owner == NONE) {
        card->owner = index;
    } else {
        card->shared = true;
        context->following = cards->contexts[card->owner].following;
        cards->contexts[card->owner].following = index;
    }
    return index;
}

static int card_init(struct card *card, const struct model *model, uint32_t gpu, uint32_t jobs)
{
    const struct gpu_profile *profile = &model->gpus[gpu];
    const double *seen = model->fit->gpus[gpu].copy_bytes_per_s;
    /* Copies that are slower than the link leave more of it to those that run the other way. */
    double apart = fmin(seen[UNIT_UPLOAD] ?: INFINITY, (double)profile->upload_bytes_per_s) +
                   fmin(seen[UNIT_DOWNLOAD] ?: INFINITY, (double)profile->download_bytes_per_s);

    card->profile = profile;
    card->idle_turn_ns = profile->idle_turn_ns;
    card->fit = &model->fit->gpus[gpu];
    if (pool_init(&card->copies, jobs))
        return -1;
    for (int unit = 0; unit < COPY_UNITS; unit++)
        card->copies.engines[unit] = MAX(card->fit->engines[unit], 1);
    card->copies.duplex_slowdown = CLAMP(apart / (double)profile->duplex_bytes_per_s, 1, 2);
    return 0;
}

static int pools_init(struct cards *cards, const struct model *model, const struct graph *graph,
                      const uint32_t *context_jobs, const uint32_t *card_jobs)
{
    array_each (device, &graph->devices) {
        uint32_t index = cards->context_of[array_index(&graph->devices, device)];
        struct card *card = &cards->cards[device->gpu];

        if (index == NONE || cards->contexts[index].sms.running)
            continue;

        struct pool *sms = &cards->contexts[index].sms;

        if (pool_init(sms, context_jobs[index]) ||
            (!card->profile && card_init(card, model, graph_recorded_gpu(graph, device->gpu),
                                         card_jobs[device->gpu])))
            return -1;
        sms->sm_count = occupancy_of(&(struct shape){0}, device).sm_count;
        sms->paused = card->owner != index;
    }
    return 0;
}

int cards_init(struct cards *cards, const struct model *model, const struct graph *graph)
{
    uint32_t count = graph->devices.count;
    uint32_t *context_jobs = zeroed_new(count, sizeof *context_jobs);
    uint32_t *card_jobs = zeroed_new(count, sizeof *card_jobs);
    struct map known = {0};
    int rc = -1;

    *cards = (struct cards){.cards = zeroed_new(count, sizeof *cards->cards),
                            .contexts = zeroed_new(count, sizeof *cards->contexts),
                            .context_of = indexes_new(count)};
    if (!context_jobs || !card_jobs || !cards->cards || !cards->contexts || !cards->context_of)
        goto done;
    cards->card_count = count;
    for (uint32_t i = 0; i < count; i++)
        cards->cards[i] =
            (struct card){.owner = NONE, .idle_ns = -TRACE_TIME_LIMIT_NS, .check_ns = NEVER};
    array_each (stream, &graph->streams) {
        const struct device *device = &graph->devices.items[stream->device];
        uint32_t context = context_find(cards, &known, device->gpu,
                                        model->fit->waived.turns ? 0 : device->process);

        if (context == NONE)
            goto done;
        cards->context_of[stream->device] = context;
        cards->cards[device->gpu].crowded |=
            cards->cards[device->gpu].shared && device->process >= graph->trace->processes.count;
        context_jobs[context]++;
        card_jobs[device->gpu]++;
    }
    rc = pools_init(cards, model, graph, context_jobs, card_jobs);
done:
    map_free(&known);
    free(context_jobs);
    free(card_jobs);
    return rc;
}

void cards_free(struct cards *cards)
{
    for (uint32_t i = 0; i < cards->card_count; i++) {
        pool_free(&cards->cards[i].copies);
        pool_free(&cards->contexts[i].sms);
    }
    free(cards->cards);
    free(cards->contexts);
    free(cards->context_of);
}

/* The next context in the ring that has work, or NONE. */
static uint32_t rival_of(const struct cards *cards, const struct card *card)
{
    uint32_t rival = cards->contexts[card->owner].following;

    for (; rival != card->owner; rival = cards->contexts[rival].following)
        if (cards->contexts[rival].sms.jobs)
            return rival;
    return NONE;
}

/* Turns in which nothing ends grow longer, and their switches too, so that an op of any length
 * takes a bounded number of them. */
static int64_t turn_stretched(const struct card *card, int64_t time_ns)
{
    return time_ns << MIN(card->quiet_turns / QUIET_TURNS, MOST_DOUBLINGS);
}

static int64_t turn_end_ns(const struct cards *cards, const struct card *card, int64_t now_ns)
{
    const struct pool *sms = &cards->contexts[card->owner].sms;
    int64_t end_ns = card->turn_ns + turn_stretched(card, card->profile->time_slice_ns);

    if (card->switching)
        return card->turn_ns;
    if (rival_of(cards, card) == NONE)
        return NEVER;
    if (!sms->jobs)
        end_ns = MIN(end_ns, card->idle_ns + card->idle_turn_ns);
    return MAX(end_ns, now_ns);
}

int64_t cards_review(struct cards *cards, uint32_t index, int64_t now_ns)
{
    struct card *card = &cards->cards[index];
    const struct pool *sms = &cards->contexts[card->owner].sms;

    if (card->shared) {
        if (sms->jobs)
            card->idle_ns = NEVER;
        else if (card->idle_ns == NEVER)
            card->idle_ns = now_ns;
        card->check_ns = turn_end_ns(cards, card, now_ns);
    }
    return MIN(MIN(sms->due_ns, card->copies.due_ns), card->check_ns);
}

static void turn_start(struct cards *cards, struct card *card, int64_t now_ns)
{
    card->switching = false;
    card->turn_ns = now_ns;
    card->idle_ns = NEVER;
    pool_pause(&cards->contexts[card->owner].sms, false, now_ns);
}

struct job *cards_advance(struct cards *cards, uint32_t index, int64_t now_ns)
{
    struct card *card = &cards->cards[index];
    struct pool *sms = &cards->contexts[card->owner].sms;

    if (sms->due_ns <= now_ns) {
        card->quiet_turns = 0;
        return pool_advance(sms);
    }
    if (card->copies.due_ns <= now_ns)
        return pool_advance(&card->copies);
    if (card->switching) {
        turn_start(cards, card, now_ns);
    } else {
        pool_pause(sms, true, now_ns);
        card->owner = rival_of(cards, card);
        card->switching = true;
        card->turn_ns = now_ns + turn_stretched(card, card->profile->switch_ns);
        card->quiet_turns++;
    }
    return NULL;
}

struct job *cards_take_opened(struct cards *cards, uint32_t index)
{
    struct card *card = &cards->cards[index];
    struct pool *pool = card->copies.opened ? &card->copies : &cards->contexts[card->owner].sms;
    struct job *job = pool->opened;

    if (job)
        pool->opened = job->following;
    return job;
}

bool cards_grant(struct cards *cards, uint32_t context, int64_t now_ns)
{
    struct card *card = &cards->cards[cards->contexts[context].card];

    if (!cards->contexts[context].sms.paused)
        return false;
    pool_pause(&cards->contexts[card->owner].sms, true, now_ns);
    card->owner = context;
    card->quiet_turns = 0;
    turn_start(cards, card, now_ns);
    return true;
}
