/* One run of one server, as the chain sees it: names the run, knows which calls are in flight,
 * and so gives each action its cause. */
#pragma once
#include "audit/chain.h"

#define RUN_ID_SIZE 13
#define CALL_ID_SIZE (RUN_ID_SIZE + 21)

struct journal;

/* A call in flight. The caller owns it, and keeps it and `tool` in place until it has ended. */
struct journal_call {
    char id[CALL_ID_SIZE];
    const char *tool; /* NULL if the call is no tools/call */
    struct journal_call *next, **link;
};

/* `chain` and `server` must outlive the journal. */
struct journal *journal_new(struct chain *chain, const char *server);
struct journal *journal_free(struct journal *j);
DEFINE_CLEANUP(struct journal, journal_free)

/* Adds `server` and `run`, and appends. */
int journal_write(struct journal *j, struct record *record, struct error *err);

/* For what the server did: adds the cause too. A flood, and whatever cannot be written, is counted
 * in a `lost` record. */
void journal_action(struct journal *j, struct record *record);

/* The kernel had no room for this many events. */
void journal_lost(struct journal *j, uint64_t count);

/* Writes the `lost` record, if one is due. */
void journal_flush(struct journal *j);

/* Gives a call its id. Only one that is forwarded goes on to begin, and then to end. */
void journal_call_init(struct journal *j, struct journal_call *call, const char *tool);
void journal_call_begin(struct journal *j, struct journal_call *call);
void journal_call_end(struct journal *j, struct journal_call *call);

/* The server has sent its first reply: start-up is over. */
void journal_ready(struct journal *j);
