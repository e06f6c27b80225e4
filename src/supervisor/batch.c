#include "supervisor/session_state.h"

struct batch {
    enum side from;
    size_t holds;
    struct buf answers;
};

struct batch *batch_new(enum side from)
{
    struct batch *b = xcalloc(1, sizeof(*b));
    *b = (struct batch){ .from = from, .holds = 1, .answers.max = SIZE_MAX / 2 };
    return b;
}

struct batch *batch_hold(struct batch *b)
{
    if (b)
        b->holds++;
    return b;
}

void batch_release(struct session *s, struct batch *b)
{
    if (!b || --b->holds > 0)
        return;
    if (b->answers.len > 0) {
        s->batched_bytes -= b->answers.len;
        buf_puts(&b->answers, "]");
        s->config.hooks->send(s->config.ctx, b->from,
                              (struct span){ b->answers.data, b->answers.len }, true);
    }
    buf_done(&b->answers);
    free(b);
}

void batch_answer(struct session *s, struct batch *b, enum side to, struct span line, bool own)
{
    /* All batches together hold at most one message's worth. Past that, an answer goes alone. */
    if (!b || line.len + 1 > s->config.policy->limits.message_bytes - s->batched_bytes) {
        s->config.hooks->send(s->config.ctx, to, line, own);
        return;
    }
    buf_puts(&b->answers, b->answers.len > 0 ? "," : "[");
    buf_add(&b->answers, line.data, line.len);
    s->batched_bytes += line.len + 1;
}
