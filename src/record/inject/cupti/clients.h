/* One subscription to CUPTI, shared by two clients: the recorder, and a profiler in the program.
 *
 * CUPTI is asked for whatever either client wants, and each gets only the callbacks that it asked
 * for. CUPTI's own mode for several subscribers (subscriber.h) cannot take the place of this: it
 * refuses a client that calls the older functions, as torch.profiler does.
 *
 * Nothing here takes a lock, as a client may call it from inside a callback. */
#pragma once

#include <cupti.h>
#include <stdbool.h>

enum client {
    CLIENT_RECORDER,
    CLIENT_PROGRAM,
    CLIENTS
};

/* CUDA 13.0 has about 800 callback ids in its largest domain, and 60 kinds of activity. */
enum {
    CALLBACK_LIMIT = 2048,
    KIND_LIMIT = 256
};

/* Subscribes to CUPTI, with CALLBACK as the recorder's. On failure it notes why in the spool. */
bool clients_attach(CUpti_CallbackFunc callback);

/* End CUPTI, and start it again with the same callbacks. No other function of it may be called in
 * between. The first belongs at the end of a driver call. The second notes a failure in the spool.
 */
bool clients_suspend(void);
bool clients_resume(void);

/* The shared subscription; NULL unless clients_attach() has succeeded. */
CUpti_SubscriberHandle clients_subscriber(void);

/* False if CLIENT has a subscription already. */
bool client_subscribe(enum client client, CUpti_CallbackFunc callback, void *argument);

/* Disables all of its callbacks too. */
void client_unsubscribe(enum client client);

CUptiResult client_enable_callback(enum client client, CUpti_CallbackDomain domain,
                                   CUpti_CallbackId id, bool enable);
void client_enable_domain(enum client client, CUpti_CallbackDomain domain, bool enable);

CUptiResult client_enable_kind(enum client client, CUpti_ActivityKind kind, bool enable);
bool client_has_kind(enum client client, CUpti_ActivityKind kind);

/* Switches a callback that recording cannot do without. On failure it notes why in the spool. */
bool callback_switch(CUpti_CallbackDomain domain, CUpti_CallbackId id, bool enable);
