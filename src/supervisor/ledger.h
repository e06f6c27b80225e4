/* The records that a session writes: calls, their results, and what it refused or dropped. */
#pragma once
#include "base/budget.h"
#include "supervisor/pending.h"

struct ledger {
    struct journal *journal;
    const char *principal;
    struct budget findings;
    uint64_t unrecorded; /* records that came too fast, or could not be written */
};

void ledger_init(struct ledger *l, struct journal *journal, const char *principal);
void ledger_flush(struct ledger *l); /* counts what is unrecorded in a `lost` record */

/* Names the call and records it: as denied by `rule`, or else as allowed. `subject` must last as
 * long as the call. */
int ledger_call(struct ledger *l, const struct message *m, const char *subject, const char *rule,
                struct journal_call *ret_call, struct error *err);

/* Each ends a recorded call, and writes its result. An answer returns whether it is an error. */
bool ledger_answer(struct ledger *l, struct request *r, const struct message *answer);
void ledger_no_answer(struct ledger *l, struct request *r, const char *outcome, const char *detail);

/* `noise`, if any, is the dropped line; a little of it is kept. False when findings come too fast:
 * this one was only counted, and should not be shown either. */
bool ledger_finding(struct ledger *l, const char *rule, enum side from, const char *detail,
                    struct span noise);
