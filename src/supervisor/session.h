/* One client talking to one server. Frames go in, lines come out through hooks, and every request
 * gets exactly one answer. Touches no descriptor. */
#pragma once
#include "mcp/framer.h"
#include "mcp/message.h"
#include "policy/policy.h"
#include "supervisor/journal.h"

/* No hook may call back into the session. */
struct session_hooks {
    /* `own`: toolcell made it in reply to that same side. The line is borrowed. */
    void (*send)(void *ctx, enum side to, struct span line, bool own);

    /* As in struct relay_hooks. */
    void (*settle)(void *ctx);
    int (*before_call)(void *ctx, struct error *err);
    void (*first_reply)(void *ctx);

    void (*call_failed)(void *ctx);              /* the server answered a call with an error */
    void (*notice)(void *ctx, const char *text); /* for a person; limited in rate */
    void (*noise)(void *ctx, struct span line);  /* on the server's stdout; likewise */
};

/* All of it is borrowed. */
struct session_config {
    const struct server_policy *policy;
    const char *name, *principal;
    struct journal *journal;
    const struct session_hooks *hooks;
    void *ctx;
};

struct session;

struct session *session_new(const struct session_config *config);
struct session *session_free(struct session *s); /* pending calls are recorded as failed */

void session_receive(struct session *s, enum side from, const struct frame *frame);

/* That side will answer no more: what it owes fails, as do later requests to it. `why` completes
 * "the server …" or "the client …". */
void session_close(struct session *s, enum side side, const char *why);

/* The client's requests that the server is due to answer; subscriptions are not. */
size_t session_waiting(const struct session *s);

/* The bytes of client messages that wait for the server's list of tools. The caller bounds them by
 * pausing the client, and the wait by calling session_give_up(). */
size_t session_parked(const struct session *s);
void session_give_up(struct session *s);

/* Changes whenever a new wait begins. */
uint64_t session_lookups(const struct session *s);
