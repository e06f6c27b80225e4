/* From frames to single messages: splits batches, and salvages the ids of unreadable lines. */
#include "supervisor/session_state.h"

static void on_skimmed(void *ctx, enum message_kind kind, struct span id)
{
    struct peer *p = ctx;
    struct message m = { .from = p->skim.from, .kind = kind, .id = id, .flaw = p->skim_flaw };

    /* An error is longer than the request that earns it, so one line earns only so many. Responses
     * are bounded by what is pending. */
    if (p->skim_found++ < 2 * p->session->config.policy->limits.pending || kind == MESSAGE_RESPONSE)
        session_handle(p->session, &m, NULL);
}

/* Refuses a line, or a piece of one, that cannot be read as a whole. */
static void skim(struct session *s, enum side from, enum flaw flaw, const struct frame *frame)
{
    struct peer *p = &s->peers[from];
    struct span text = { frame->data, frame->len };

    if (!p->skimming) {
        p->skim = (struct skim){ .from = from, .found = on_skimmed, .ctx = p };
        p->skim_flaw = flaw;
        p->skim_found = 0;
    }
    p->skimming = frame->kind == FRAME_PIECE;

    /* A server that dies in mid-line is better described by how it died. */
    if (!frame->cut_off || from == SIDE_CLIENT) {
        skim_feed(&p->skim, text);
        if (p->skimming)
            return;
        skim_end(&p->skim);
    }
    if (p->skim_found == 0) {
        struct message m = { .from = from, .kind = MESSAGE_NOISE, .flaw = flaw };
        m.text = frame->kind == FRAME_LINE ? text : (struct span){ 0 };
        session_handle(s, &m, NULL);
    }
}

static void split_batch(struct session *s, const struct message *whole, const struct frame *frame)
{
    const struct limits *limits = &s->config.policy->limits;
    size_t count = 0;

    for (struct jtext_iter it = jtext_iter(whole->text); jtext_next(&it);) {
        if (++count > limits->pending) {
            skim(s, whole->from, FLAW_BATCH, frame);
            return;
        }
    }

    struct batch *batch = batch_new(whole->from);
    for (struct jtext_iter it = jtext_iter(whole->text); jtext_next(&it);) {
        struct message m;
        message_read(whole->from, frame->data + (it.value.data - frame->data), it.value.len,
                     limits->depth, &m);
        if (m.kind == MESSAGE_BATCH) {
            m.kind = MESSAGE_NOISE;
            m.flaw = FLAW_SHAPE;
            m.flaw_text = span_of("a batch cannot hold another");
        }
        session_handle(s, &m, batch);
    }
    batch_release(s, batch);
}

static bool is_blank(const struct frame *frame)
{
    size_t n = 0;
    while (n < frame->len && jtext_is_space(frame->data[n]))
        n++;
    return n == frame->len;
}

void session_receive(struct session *s, enum side from, const struct frame *frame)
{
    if (frame->kind != FRAME_LINE) {
        skim(s, from, FLAW_SIZE, frame);
        return;
    }
    if (is_blank(frame))
        return;

    struct message m;
    message_read(from, frame->data, frame->len, s->config.policy->limits.depth, &m);
    if (m.flaw == FLAW_SYNTAX || m.flaw == FLAW_ENCODING || m.flaw == FLAW_DEPTH)
        skim(s, from, m.flaw, frame);
    else if (m.kind == MESSAGE_BATCH)
        split_batch(s, &m, frame);
    else
        session_handle(s, &m, NULL);
}
