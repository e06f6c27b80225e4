/* The requests of one side that have no answer yet. Each side has ids of its own. */
#pragma once
#include <sys/queue.h>

#include "mcp/message.h"
#include "supervisor/journal.h"

struct request {
    struct id_key key;
    struct span id; /* as its sender wrote it */
    enum method method;
    bool own;            /* toolcell sent it, and keeps the answer */
    struct batch *batch; /* that its answer belongs in, or NULL */

    char *subject; /* of a call; owned */
    struct journal_call call;
    uint64_t start_ns;

    TAILQ_ENTRY(request) order;
};

struct pending {
    void *by_id;
    TAILQ_HEAD(, request) order; /* oldest first */
    size_t count, subscriptions;
};

void pending_init(struct pending *p);

struct request *pending_find(const struct pending *p, struct span id);

/* `id` is valid and not pending. */
struct request *pending_add(struct pending *p, struct span id, enum method method);
void pending_remove(struct pending *p, struct request *r); /* and frees it */
