#include "supervisor/journal.h"

#include <stdio.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/text.h"

/* A server can act far faster than a disk should fill. Each kind of action has a budget of its
 * own, so that a flood of one cannot hide another. */
#define ACTION_BURST 20000
#define ACTION_INTERVAL_NS 1000000 /* 1,000 a second, once the burst is spent */
#define MAX_CANDIDATES 16

struct journal {
    struct chain *chain;
    const char *server;
    char run[RUN_ID_SIZE];
    uint64_t calls_named;
    struct journal_call *in_flight;
    bool ready;
    uint64_t spent_until_ns[RECORD_LOST + 1][2];
    uint64_t flooded, unwritten, overflowed;
};

struct journal *journal_new(struct chain *chain, const char *server)
{
    struct journal *j = xcalloc(1, sizeof(*j));
    uint8_t random[RUN_ID_SIZE / 2];

    if (getrandom(random, sizeof(random), 0) != sizeof(random))
        abort();
    text_hex(random, sizeof(random), j->run);
    j->chain = chain;
    j->server = server;
    return j;
}

struct journal *journal_free(struct journal *j)
{
    free(j);
    return NULL;
}

int journal_write(struct journal *j, struct record *record, struct error *err)
{
    record->server = j->server;
    record->run = j->run;
    return chain_append(j->chain, record, err);
}

static void report_lost(struct journal *j, uint64_t *count, const char *rule)
{
    if (*count == 0)
        return;
    struct error err;
    struct record lost = {
        .type = RECORD_LOST,
        .rule = rule,
        .fields = { field_number("count", *count) },
    };
    if (journal_write(j, &lost, &err) == 0)
        *count = 0;
}

void journal_lost(struct journal *j, uint64_t count)
{
    j->overflowed += count;
}

void journal_flush(struct journal *j)
{
    report_lost(j, &j->overflowed, "ring-full");
    report_lost(j, &j->flooded, "flood");
    report_lost(j, &j->unwritten, "unwritable");
}

static bool within_budget(struct journal *j, const struct record *record)
{
    uint64_t *until = &j->spent_until_ns[record->type][record->verdict == VERDICT_DENY];
    uint64_t now = clock_now_ns();

    *until = GREATER(*until, now);
    if (*until - now >= (uint64_t)ACTION_BURST * ACTION_INTERVAL_NS)
        return false;
    *until += ACTION_INTERVAL_NS;
    return true;
}

void journal_action(struct journal *j, struct record *record)
{
    char *candidates[MAX_CANDIDATES + 1] = { NULL };
    struct error err;

    if (!within_budget(j, record)) {
        j->flooded++;
        return;
    }

    struct record caused = *record;
    struct journal_call *call = j->in_flight;
    if (!call) {
        caused.cause = j->ready ? CAUSE_IDLE : CAUSE_STARTUP;
    } else if (!call->next) {
        caused.cause = CAUSE_CALL;
        caused.call = call->id;
        caused.tool = call->tool;
    } else {
        for (size_t n = 0; call && n < MAX_CANDIDATES; call = call->next)
            candidates[n++] = call->id;
        caused.cause = CAUSE_AMBIGUOUS;
        caused.candidates = candidates;
    }
    if (journal_write(j, &caused, &err) < 0)
        j->unwritten++;
}

void journal_call_init(struct journal *j, struct journal_call *call, const char *tool)
{
    *call = (struct journal_call){ .tool = tool };
    snprintf(call->id, sizeof(call->id), "%s-%llu", j->run, (unsigned long long)++j->calls_named);
}

void journal_call_begin(struct journal *j, struct journal_call *call)
{
    call->next = j->in_flight;
    call->link = &j->in_flight;
    if (call->next)
        call->next->link = &call->next;
    j->in_flight = call;
}

void journal_call_end(unused struct journal *j, struct journal_call *call)
{
    if (!call->link)
        return;
    *call->link = call->next;
    if (call->next)
        call->next->link = call->link;
    call->link = NULL;
}

void journal_ready(struct journal *j)
{
    j->ready = true;
}
