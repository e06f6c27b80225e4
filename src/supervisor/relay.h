/* Joins a command's standard streams to the supervisor's own. */
#pragma once
#include <event2/event.h>

#include "policy/policy.h"
#include "supervisor/console.h"
#include "supervisor/journal.h"

/* The supervisor's ends of three pipes. */
struct streams {
    int in, out, err;
};

struct relay_hooks {
    /* Write down what the cell has done so far. Called before a call begins and before it ends. */
    void (*settle)(void *ctx);
    /* Last word before a call is forwarded; on failure it is refused with `err`. */
    int (*before_call)(void *ctx, struct error *err);
    /* The server's first reply is about to be passed on. */
    void (*first_reply)(void *ctx);
    /* The client has gone, or has closed its input and had its answers: stop the server. */
    void (*client_done)(void *ctx);
    /* After relay_server_exited(): all output is delivered, or never will be. */
    void (*drained)(void *ctx);
    /* Output of the server's has been read, and not yet passed on. */
    void (*heard)(void *ctx);
};

struct relay_config {
    struct event_base *base;
    const struct server_policy *policy;
    const char *name;
    struct journal *journal;
    struct console *console;
    bool mcp;              /* false for `exec`: bytes pass unread */
    struct streams server; /* the relay takes these */
    int client_in, client_out, client_err;
    const struct strings *withheld; /* variables to name on stderr when a call first fails */
    const struct relay_hooks *hooks;
    void *ctx;
};

struct relay;

/* Must not be freed from within a hook. */
struct relay *relay_new(const struct relay_config *config);
struct relay *relay_free(struct relay *r);

/* Every process of the cell has ended. Delivers the rest of its output, then fails the pending
 * requests with `why`: "exited with status 3". */
void relay_server_exited(struct relay *r, const char *why);
