#include "record/inject/cupti/clients.h"

#include <stdatomic.h>

#include "record/inject/cupti/subscriber.h"
#include "record/inject/profiler.h"

/* A bit for each client that wants something. */
typedef _Atomic uint8_t client_set;

static CUpti_SubscriberHandle subscriber;
static client_set subscribed, callbacks[CUPTI_CB_DOMAIN_SIZE][CALLBACK_LIMIT], kinds[KIND_LIMIT];

static struct {
    CUpti_CallbackFunc callback;
    void *argument;
} clients[CLIENTS];

/* Returns the set as it was. */
static uint8_t set_change(client_set *set, enum client client, bool member)
{
    return member ? atomic_fetch_or(set, 1 << client) : atomic_fetch_and(set, ~(1 << client));
}

static bool set_has(uint8_t set, enum client client)
{
    return set >> client & 1;
}

static bool callback_is_known(CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    return domain < CUPTI_CB_DOMAIN_SIZE && id < CALLBACK_LIMIT;
}

static void CUPTIAPI callback_dispatch(void *unused, CUpti_CallbackDomain domain,
                                       CUpti_CallbackId id, const void *data)
{
    uint8_t wanting = callback_is_known(domain, id) ? callbacks[domain][id] : 0;

    (void)unused;
    /* The callback was switched off as this call began. The recorder must see the call even so, to
     * switch it on again for the call's end: see watch.h. */
    if (!wanting && domain == CUPTI_CB_DOMAIN_DRIVER_API && callback_is_known(domain, id))
        wanting = 1 << CLIENT_RECORDER;
    for (enum client client = 0; client < CLIENTS; client++)
        if (set_has(wanting, client) && clients[client].callback)
            clients[client].callback(clients[client].argument, domain, id, data);
}

bool clients_attach(CUpti_CallbackFunc callback)
{
    CUpti_SubscriberHandle handle;

    if (!subscriber_join(&handle, callback_dispatch) &&
        !CUPTI_NEED(cuptiSubscribe, &handle, callback_dispatch, NULL))
        return false;
    subscriber = handle;
    return client_subscribe(CLIENT_RECORDER, callback, NULL);
}

bool clients_suspend(void)
{
    return !cupti.cuptiFinalize();
}

bool clients_resume(void)
{
    if (!CUPTI_NEED(cuptiSubscribe, &subscriber, callback_dispatch, NULL))
        return false;
    for (CUpti_CallbackDomain domain = 0; domain < CUPTI_CB_DOMAIN_SIZE; domain++)
        for (CUpti_CallbackId id = 0; id < CALLBACK_LIMIT; id++)
            if (callbacks[domain][id] &&
                !CUPTI_NEED(cuptiEnableCallback, true, subscriber, domain, id))
                return false;
    return true;
}

CUpti_SubscriberHandle clients_subscriber(void)
{
    return subscriber;
}

bool client_subscribe(enum client client, CUpti_CallbackFunc callback, void *argument)
{
    if (set_has(set_change(&subscribed, client, true), client))
        return false;
    clients[client].callback = callback;
    clients[client].argument = argument;
    return true;
}

void client_unsubscribe(enum client client)
{
    for (CUpti_CallbackDomain domain = 0; domain < CUPTI_CB_DOMAIN_SIZE; domain++)
        client_enable_domain(client, domain, false);
    set_change(&subscribed, client, false);
}

/* Tells CUPTI whether any client is left in SET, and does so again if the other client has changed
 * its mind meanwhile. TELL is an expression that uses `wanted`. */
#define SET_SWITCH(set, client, enable, tell)                                                      \
    ({                                                                                             \
        CUptiResult result_ = CUPTI_SUCCESS;                                                       \
        bool wanted = set_change(set, client, enable);                                             \
                                                                                                   \
        while (!result_ && wanted != (*(set) != 0)) {                                              \
            wanted = !wanted;                                                                      \
            result_ = (tell);                                                                      \
        }                                                                                          \
        if (result_)                                                                               \
            set_change(set, client, false);                                                        \
        result_;                                                                                   \
    })

CUptiResult client_enable_callback(enum client client, CUpti_CallbackDomain domain,
                                   CUpti_CallbackId id, bool enable)
{
    if (!callback_is_known(domain, id))
        return CUPTI_ERROR_INVALID_PARAMETER;
    return SET_SWITCH(&callbacks[domain][id], client, enable,
                      cupti.cuptiEnableCallback(wanted, subscriber, domain, id));
}

/* CUPTI refuses the ids that it does not have. */
void client_enable_domain(enum client client, CUpti_CallbackDomain domain, bool enable)
{
    for (CUpti_CallbackId id = 1; id < CALLBACK_LIMIT; id++)
        client_enable_callback(client, domain, id, enable);
}

CUptiResult client_enable_kind(enum client client, CUpti_ActivityKind kind, bool enable)
{
    if ((unsigned)kind >= KIND_LIMIT)
        return CUPTI_ERROR_INVALID_KIND;
    return SET_SWITCH(&kinds[kind], client, enable,
                      wanted ? cupti.cuptiActivityEnable(kind) : cupti.cuptiActivityDisable(kind));
}

bool client_has_kind(enum client client, CUpti_ActivityKind kind)
{
    return (unsigned)kind < KIND_LIMIT && set_has(kinds[kind], client);
}

bool callback_switch(CUpti_CallbackDomain domain, CUpti_CallbackId id, bool enable)
{
    CUptiResult result = client_enable_callback(CLIENT_RECORDER, domain, id, enable);

    /* A CUPTI that is newer than the driver refuses the functions that the driver lacks. Nothing
     * can call those, but every driver can launch a kernel. */
    if (result == CUPTI_ERROR_INVALID_PARAMETER && domain == CUPTI_CB_DOMAIN_DRIVER_API &&
        id != CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel)
        return true;
    return cupti_check(result, "cuptiEnableCallback");
}
