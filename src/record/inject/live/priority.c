#include "record/inject/live/priority.h"

#include <pthread.h>

#include "kernels/driver.h"
#include "record/inject/streams.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct map rule_of_stream;

/* The driver would clamp a priority in silence, and a run that changed nothing would pass for one
 * that gained nothing. So the range is checked before, and the priority after. */
static int priority_set(CUstream stream, int wanted, struct error *err)
{
    int least, greatest, got;

    if (CU(err, cuCtxGetStreamPriorityRange, &least, &greatest))
        return -1;
    if (wanted > least || wanted < greatest)
        return error_set(err, STATUS_INPUT, "this GPU's priorities go from %d to %d", least,
                         greatest);
    if (CU(err, cuStreamSetAttribute, stream, CU_STREAM_ATTRIBUTE_PRIORITY,
           &(CUstreamAttrValue){.priority = wanted}) ||
        CU(err, cuStreamGetPriority, stream, &got))
        return -1;
    return got == wanted ? 0 : error_set(err, STATUS_INPUT, "the driver kept the priority %d", got);
}

void priority_give(const CUpti_CallbackData *call, CUstream stream, int64_t id,
                   const struct rule *rule)
{
    uint32_t index = (uint32_t)(rule - rules_get()->rules);
    struct error err = {0};

    if (stream_is_capturing(stream)) {
        spool_fail("--priority cannot be made live: it matches ops inside a CUDA graph, which "
                   "all have the priority of the stream that launches it");
        return;
    }
    pthread_mutex_lock(&mutex);

    uint32_t earlier = map_get(&rule_of_stream, call->contextUid, id);

    if (earlier == NONE || earlier < index) {
        if (priority_set(stream, rule->priority, &err))
            spool_fail("--priority cannot be made live: %s", err.text);
        else if (map_try_put(&rule_of_stream, call->contextUid, id, index))
            spool_fail("out of memory");
    }
    pthread_mutex_unlock(&mutex);
}
