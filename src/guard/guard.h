/* The one function that every message passes, whichever way it goes. Performs no I/O. */
#pragma once
#include "base/error.h"
#include "guard/catalog.h"
#include "mcp/compose.h"
#include "policy/policy.h"

/* A message, and what is known around it. */
struct guard_input {
    const struct message *message; /* never a batch */
    const struct server_policy *policy;
    const char *subject; /* of a call, decoded */

    bool id_pending;      /* the request's id is taken, or the response's request is waiting */
    enum method answers;  /* of that request */
    size_t pending;       /* requests of this sender that have no answer yet */
    const char *receiver; /* why the other side can answer no more, or NULL */

    struct catalog *catalog; /* the guard adds to it as lists pass */
    bool looked_up;          /* the server has just been asked for all its tools */
    const char *lookup_failure;
};

enum guard_action {
    GUARD_PASS,
    GUARD_REFUSE,
    GUARD_LOOK_UP, /* fetch the server's tools, then ask again with `looked_up` */
};

/* With GUARD_PASS, `rule` and `why` are set if something was taken out that the user may miss. */
struct guard_verdict {
    enum guard_action action;
    const char *rule; /* "stage.reason" */
    enum rpc_code code;
    char *why;            /* the cause and the fix */
    struct buf rewritten; /* if not empty, goes on in place of the message */
    struct span cursor;   /* of a list of tools that has another page */
};

void guard_check(const struct guard_input *in, struct guard_verdict *ret_verdict);
void guard_verdict_done(struct guard_verdict *v);
