#include "supervisor/ledger.h"

#include "base/clock.h"
#include "base/hash.h"

#define FINDING_BURST 100
#define FINDINGS_PER_SECOND 2
#define MAX_EXCERPT 512

void ledger_init(struct ledger *l, struct journal *journal, const char *principal)
{
    *l = (struct ledger){
        .journal = journal,
        .principal = principal,
        .findings = { .burst = FINDING_BURST, .per_second = FINDINGS_PER_SECOND },
    };
}

/* For what has happened already, and cannot be refused any more. */
static bool note(struct ledger *l, struct record *record)
{
    struct error err;
    record->source = SOURCE_PROTOCOL;
    return journal_write(l->journal, record, &err) == 0;
}

void ledger_flush(struct ledger *l)
{
    if (l->unrecorded == 0)
        return;
    struct record lost = {
        .type = RECORD_LOST,
        .rule = "stream",
        .fields = { field_number("count", l->unrecorded) },
    };
    if (note(l, &lost))
        l->unrecorded = 0;
}

static void note_or_count(struct ledger *l, struct record *record)
{
    if (note(l, record))
        ledger_flush(l);
    else
        l->unrecorded++;
}

int ledger_call(struct ledger *l, const struct message *m, const char *subject, const char *rule,
                struct journal_call *ret_call, struct error *err)
{
    bool tool = m->method == METHOD_TOOLS_CALL;

    journal_call_init(l->journal, ret_call, tool ? subject : NULL);
    struct record record = {
        .type = RECORD_CALL,
        .source = SOURCE_PROTOCOL,
        .principal = l->principal,
        .call = ret_call->id,
        .tool = ret_call->tool,
        .args = m->arguments,
        .target = tool ? NULL : subject,
        .verdict = rule ? VERDICT_DENY : VERDICT_ALLOW,
        .rule = rule,
        .fields = { field_text("method", method_name(m->method)) },
    };
    int r = journal_write(l->journal, &record, err);
    l->unrecorded += r < 0;
    return r;
}

static void end_call(struct ledger *l, struct request *r, const char *outcome, struct span payload,
                     const char *detail)
{
    uint64_t duration_ns = clock_now_ns() - r->start_ns;
    char digest[SHA256_HEX_SIZE];

    journal_call_end(l->journal, &r->call);
    if (payload.len > 0)
        sha256_hex(payload.data, payload.len, digest);
    struct record record = {
        .type = RECORD_RESULT,
        .call = r->call.id,
        .tool = r->call.tool,
        .fields = {
            field_text("outcome", outcome),
            field_number("bytes", payload.len),
            field_text("digest", payload.len > 0 ? digest : NULL),
            field_number("duration_us", duration_ns / 1000),
            field_text("detail", detail),
        },
    };
    note_or_count(l, &record);
}

bool ledger_answer(struct ledger *l, struct request *r, const struct message *answer)
{
    bool error = answer->error.len > 0 || span_is(answer->is_error, "true");
    bool unfinished = jtext_is(answer->result_type, "input_required");

    end_call(l, r, error ? "error" : (unfinished ? "input_required" : "ok"),
             answer->error.len > 0 ? answer->error : answer->result, NULL);
    return error;
}

void ledger_no_answer(struct ledger *l, struct request *r, const char *outcome, const char *detail)
{
    end_call(l, r, outcome, (struct span){ 0 }, detail);
}

/* Whole words only: half a token would not have the shape by which it is redacted. */
static size_t excerpt_length(struct span text)
{
    if (text.len <= MAX_EXCERPT)
        return text.len;
    const char *space = memrchr(text.data, ' ', MAX_EXCERPT);
    return space ? (size_t)(space - text.data) : 0;
}

bool ledger_finding(struct ledger *l, const char *rule, enum side from, const char *detail,
                    struct span noise)
{
    if (!budget_take(&l->findings, 1, clock_now_ns())) {
        l->unrecorded++;
        return false;
    }

    /* JSON goes in as arguments, which are redacted by key too. Part of it could not be. */
    struct jtext_scan scan = { .max_depth = 16 };
    bool json = jtext_type(noise) == JTEXT_OBJECT;
    bool whole = json && noise.len <= MAX_EXCERPT && jtext_scan(noise, &scan) == 0;
    size_t len = json ? 0 : excerpt_length(noise);
    scoped(freep) char *quoted =
        len > 0 ? xasprintf("%s: %.*s", detail, (int)len, noise.data) : NULL;

    struct record record = {
        .type = RECORD_FINDING,
        .args = whole ? scan.value : (struct span){ 0 },
        .target = side_name(from),
        .rule = rule,
        .fields = { field_text("detail", quoted ?: detail) },
    };
    note_or_count(l, &record);
    return true;
}
