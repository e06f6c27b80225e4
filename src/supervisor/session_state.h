/* Shared by the files that make up a session: session.c, intake.c, batch.c and lookup.c. */
#pragma once
#include "guard/guard.h"
#include "mcp/skim.h"
#include "supervisor/ledger.h"
#include "supervisor/session.h"

struct peer {
    struct session *session;
    struct pending asked; /* toolcell's own requests share the client's ids */
    char *closed;         /* why it answers no more */

    /* Of the line that is being refused unread. */
    struct skim skim;
    bool skimming;
    enum flaw skim_flaw;
    size_t skim_found;
};

struct parked;

/* toolcell's own tools/list, and the client's messages that wait for it. */
struct lookup {
    STAILQ_HEAD(parked_list, parked) parked;
    size_t parked_bytes;
    struct request *request; /* NULL unless a lookup is under way */
    struct buf meta;
    uint64_t count;
    unsigned pages;
    bool stale;     /* the tools changed after some pages had come */
    bool replaying; /* it is over, and the parked messages are being judged */
    const char *failure;
};

struct session {
    struct session_config config;
    struct peer peers[2];
    struct ledger ledger;
    struct catalog catalog;
    struct lookup lookup;
    size_t batched_bytes;
    bool replied;
};

/* Judges one message and acts on the verdict. */
void session_handle(struct session *s, const struct message *m, struct batch *batch);

/* Revision 2025-03-26 allows an array of messages. Its elements go on one by one, and the answers
 * are gathered into an array again, which is sent when the last hold on the batch is released. Each
 * function takes NULL for "no batch". */
struct batch *batch_new(enum side from); /* held once */
struct batch *batch_hold(struct batch *b);
void batch_release(struct session *s, struct batch *b);
void batch_answer(struct session *s, struct batch *b, enum side to, struct span line, bool own);

void lookup_init(struct lookup *l);
void lookup_done(struct session *s);

void lookup_start(struct session *s, const struct message *call);
void lookup_park(struct session *s, const struct message *m, struct batch *batch);
void lookup_tools_changed(struct session *s);

/* Each ends the request that is under way. `why` completes "the server …", and is a literal. */
void lookup_answered(struct session *s, const struct message *answer, struct span cursor);
void lookup_fail(struct session *s, const char *why);
