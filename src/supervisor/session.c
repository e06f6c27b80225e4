#include "base/clock.h"
#include "supervisor/session_state.h"

#define call_hook(s, hook, ...) (s)->config.hooks->hook((s)->config.ctx, ##__VA_ARGS__)

static void answer_failure(struct session *s, enum side to, struct batch *batch, struct span id,
                           enum rpc_code code, const char *text)
{
    scoped(buf_done) struct buf line = { .max = SIZE_MAX / 2 };

    compose_failure(&line, id, code, text);
    batch_answer(s, batch, to, (struct span){ line.data, line.len }, true);
}

static void forget(struct session *s, enum side asker, struct request *r)
{
    batch_release(s, r->batch);
    pending_remove(&s->peers[asker].asked, r);
}

static void end_unanswered(struct session *s, struct request *r, const char *outcome,
                           const char *why)
{
    if (!method_is_call(r->method))
        return;
    call_hook(s, settle);
    ledger_no_answer(&s->ledger, r, outcome, why);
}

/* Answers a pending request in place of the side that owes the answer. */
static void fail(struct session *s, enum side asker, struct request *r, const char *text)
{
    end_unanswered(s, r, "failed", text);
    answer_failure(s, asker, r->batch, r->id, RPC_INTERNAL_ERROR, text);
    forget(s, asker, r);
}

static char *refusal_text(const char *rule, const char *why)
{
    return xasprintf("toolcell refused this request (rule %s): %s", rule, why);
}

static void report(struct session *s, enum side from, const char *rule, const char *text)
{
    if (ledger_finding(&s->ledger, rule, from, text, (struct span){ 0 }))
        call_hook(s, notice, text);
}

static void drop_noise(struct session *s, const struct message *m)
{
    if (ledger_finding(&s->ledger, "wire.noise", m->from,
                       "dropped a line of stdout that is no MCP message", m->text))
        call_hook(s, noise, m->text);
}

/* `known` is the pending request that has the message's id, if there is one. */
static void refuse(struct session *s, const struct message *m, const struct guard_input *in,
                   const struct guard_verdict *v, struct request *known, struct batch *batch)
{
    static const char *const kinds[] = {
        [MESSAGE_NOISE] = "line",
        [MESSAGE_REQUEST] = "request",
        [MESSAGE_NOTIFICATION] = "notification",
        [MESSAGE_RESPONSE] = "response",
    };

    if (m->kind == MESSAGE_NOISE && m->from == SIDE_SERVER && m->text.len > 0) {
        drop_noise(s, m);
        return;
    }

    scoped(freep) char *detail = xasprintf("refused a %s from the %s (rule %s): %s", kinds[m->kind],
                                           side_name(m->from), v->rule, v->why);
    if (in->subject && m->from == SIDE_CLIENT) {
        struct journal_call call;
        struct error err;
        ledger_call(&s->ledger, m, in->subject, v->rule, &call, &err);
    } else {
        report(s, m->from, v->rule, detail);
    }

    if (m->kind == MESSAGE_REQUEST || (m->kind == MESSAGE_NOISE && m->from == SIDE_CLIENT)) {
        scoped(freep) char *text = refusal_text(v->rule, v->why);
        answer_failure(s, m->from, batch, m->id, v->code, text);
    } else if (known && known->own) {
        lookup_fail(s, "sent a list that was refused");
    } else if (known) {
        scoped(freep) char *text = xasprintf("toolcell %s", detail);
        fail(s, side_other(m->from), known, text);
    }
}

/* NULL, or the text of a refusal. */
static char *begin_call(struct session *s, const struct message *m, struct request *r)
{
    struct error err;

    call_hook(s, settle);
    r->start_ns = clock_now_ns();
    if (ledger_call(&s->ledger, m, r->subject, NULL, &r->call, &err) < 0) {
        error_format(&err, 0,
                     "no call runs without its record, and the audit log cannot be written: %s; "
                     "make room there, or set TOOLCELL_HOME to a folder that can be written",
                     err.text);
        report(s, m->from, "audit.unwritable", err.text);
        return refusal_text("audit.unwritable", err.text);
    }
    if (call_hook(s, before_call, &err) < 0) {
        ledger_no_answer(&s->ledger, r, "failed", err.text);
        return refusal_text("cell.not_ready", err.text);
    }
    journal_call_begin(s->config.journal, &r->call);
    return NULL;
}

static void pass_request(struct session *s, const struct message *m, struct span text,
                         char *subject, struct batch *batch)
{
    struct request *r = pending_add(&s->peers[m->from].asked, m->id, m->method);

    r->subject = subject;
    r->batch = m->method == METHOD_LISTEN ? NULL : batch_hold(batch);

    scoped(freep) char *refusal = method_is_call(m->method) ? begin_call(s, m, r) : NULL;
    if (!refusal) {
        call_hook(s, send, side_other(m->from), text, false);
        return;
    }
    answer_failure(s, m->from, r->batch, m->id,
                   m->method == METHOD_TOOLS_CALL ? RPC_TOOL_ERROR : RPC_INTERNAL_ERROR, refusal);
    forget(s, m->from, r);
}

static void pass_response(struct session *s, const struct message *m, struct span text,
                          struct request *r)
{
    scoped(buf_done) struct buf respelled = { .max = text.len + r->id.len };

    if (method_is_call(r->method)) {
        call_hook(s, settle);
        if (ledger_answer(&s->ledger, r, m))
            call_hook(s, call_failed);
    }

    /* The answer may spell the id differently, as when Python escapes what is not ASCII. */
    if (m->id.len != r->id.len || memcmp(m->id.data, r->id.data, r->id.len) != 0) {
        compose_splice(&respelled, text, jtext_member(text, "id"), r->id);
        text = (struct span){ respelled.data, respelled.len };
    }
    batch_answer(s, r->batch, side_other(m->from), text, false);
    forget(s, side_other(m->from), r);
}

static void cancel(struct session *s, const struct message *m)
{
    enum side asker = m->from;
    struct request *r = pending_find(&s->peers[asker].asked, m->cancelled_id);

    /* A server also ends a client's subscription in this way. */
    if (!r && m->from == SIDE_SERVER) {
        asker = SIDE_CLIENT;
        r = pending_find(&s->peers[asker].asked, m->cancelled_id);
        r = r && r->method == METHOD_LISTEN ? r : NULL;
    }
    if (r) {
        end_unanswered(s, r, "cancelled", NULL);
        forget(s, asker, r);
    }
}

static void pass_notification(struct session *s, const struct message *m, struct span text)
{
    if (m->method == METHOD_CANCELLED)
        cancel(s, m);
    else if (m->method == METHOD_TOOLS_CHANGED && m->from == SIDE_SERVER)
        lookup_tools_changed(s);
    call_hook(s, send, side_other(m->from), text, false);
}

static void end_start_up(struct session *s)
{
    s->replied = true;
    call_hook(s, settle);
    call_hook(s, first_reply);
    journal_ready(s->config.journal);
}

void session_handle(struct session *s, const struct message *m, struct batch *batch)
{
    bool response = m->kind == MESSAGE_RESPONSE;

    /* Responses overtake, since the server may need one before it lists its tools. */
    if (s->lookup.request && m->from == SIDE_CLIENT && !response && m->flaw == FLAW_NONE) {
        lookup_park(s, m, batch);
        return;
    }

    struct pending *asked = &s->peers[response ? side_other(m->from) : m->from].asked;
    struct request *known = m->kind == MESSAGE_NOISE ? NULL : pending_find(asked, m->id);
    scoped(buf_done) struct buf subject = { .max = m->subject.len };
    if (method_is_call(m->method) && m->flaw == FLAW_NONE) {
        buf_reserve(&subject, 0);
        jtext_decode(m->subject, &subject);
    }
    if (response && known && m->from == SIDE_SERVER && !s->replied)
        end_start_up(s);

    struct guard_input in = {
        .message = m,
        .policy = s->config.policy,
        .subject = subject.data,
        .id_pending = known != NULL,
        .answers = known ? known->method : METHOD_OTHER,
        .pending = asked->count,
        .receiver = s->peers[side_other(m->from)].closed,
        .catalog = &s->catalog,
        .looked_up = s->lookup.replaying,
        .lookup_failure = s->lookup.failure,
    };
    scoped(guard_verdict_done) struct guard_verdict v = { 0 };
    guard_check(&in, &v);

    if (v.action == GUARD_REFUSE) {
        refuse(s, m, &in, &v, response ? known : NULL, batch);
        return;
    }
    if (v.action == GUARD_LOOK_UP) {
        lookup_park(s, m, batch);
        lookup_start(s, m);
        return;
    }
    if (response && known && known->own) {
        lookup_answered(s, m, v.cursor);
        return;
    }

    struct span text =
        v.rewritten.len ? (struct span){ v.rewritten.data, v.rewritten.len } : m->text;
    if (v.why)
        report(s, m->from, v.rule, v.why);
    if (response && known)
        pass_response(s, m, text, known);
    else if (m->kind == MESSAGE_REQUEST)
        pass_request(s, m, text, take_ptr(&subject.data), batch);
    else
        pass_notification(s, m, text);
}

void session_close(struct session *s, enum side side, const char *why)
{
    struct peer *p = &s->peers[side];
    enum side asker = side_other(side);

    free(p->closed);
    p->closed = side == SIDE_SERVER ? xasprintf("the server '%s' %s", s->config.name, why)
                                    : xasprintf("the client %s", why);

    scoped(freep) char *text = xasprintf("toolcell: no answer will come, because %s", p->closed);
    for (struct request *r; (r = TAILQ_FIRST(&s->peers[asker].asked.order));) {
        if (r->own)
            lookup_fail(s, "has gone");
        else
            fail(s, asker, r, text);
    }
    ledger_flush(&s->ledger);
}

size_t session_waiting(const struct session *s)
{
    const struct pending *asked = &s->peers[SIDE_CLIENT].asked;
    return asked->count - asked->subscriptions;
}

size_t session_parked(const struct session *s)
{
    return s->lookup.parked_bytes;
}

uint64_t session_lookups(const struct session *s)
{
    return s->lookup.count;
}

void session_give_up(struct session *s)
{
    if (s->lookup.request)
        lookup_fail(s, "did not list its tools in time");
}

struct session *session_new(const struct session_config *config)
{
    struct session *s = xcalloc(1, sizeof(*s));

    s->config = *config;
    FOR_EACH (p, s->peers) {
        p->session = s;
        pending_init(&p->asked);
    }
    ledger_init(&s->ledger, config->journal, config->principal);
    lookup_init(&s->lookup);
    return s;
}

struct session *session_free(struct session *s)
{
    if (!s)
        return NULL;
    lookup_done(s);
    for (enum side side = SIDE_CLIENT; side <= SIDE_SERVER; side++) {
        for (struct request *r; (r = TAILQ_FIRST(&s->peers[side].asked.order));) {
            if (method_is_call(r->method))
                ledger_no_answer(&s->ledger, r, "failed", "toolcell stopped first");
            forget(s, side, r);
        }
        free(s->peers[side].closed);
    }
    ledger_flush(&s->ledger);
    catalog_clear(&s->catalog);
    free(s);
    return NULL;
}
