/* Asks the server for its tools when a call cannot be judged without them. Meanwhile the client's
 * requests and notifications are parked, so that their order holds. */
#include <stdio.h>
#include <sys/random.h>

#include "supervisor/session_state.h"

#define MAX_PAGES 1000

struct parked {
    STAILQ_ENTRY(parked) next;
    struct batch *batch;
    size_t len;
    char text[];
};

void lookup_init(struct lookup *l)
{
    *l = (struct lookup){ .meta.max = SIZE_MAX / 2 };
    STAILQ_INIT(&l->parked);
}

/* The id is free now, and stays so, since no request of the client's passes until the answer has
 * come. It is random so that an answer which comes after we gave up matches no later request
 * either, and an int32 because some servers take nothing else. */
static struct request *add_request(struct pending *asked)
{
    char id[sizeof("2147483647")];
    do {
        uint32_t random;
        if (getrandom(&random, sizeof(random), 0) != sizeof(random))
            abort();
        snprintf(id, sizeof(id), "%u", random >> 2 | 1U << 30);
    } while (pending_find(asked, span_of(id)));

    struct request *r = pending_add(asked, span_of(id), METHOD_TOOLS_LIST);
    r->own = true;
    return r;
}

static void ask(struct session *s, struct span cursor)
{
    struct lookup *l = &s->lookup;
    scoped(buf_done) struct buf line = { .max = SIZE_MAX / 2 };

    if (cursor.len == 0)
        catalog_clear(&s->catalog);
    l->stale = false;
    l->request = add_request(&s->peers[SIDE_CLIENT].asked);
    compose_tools_list(&line, l->request->id, (struct span){ l->meta.data, l->meta.len }, cursor);
    s->config.hooks->send(s->config.ctx, SIDE_SERVER, (struct span){ line.data, line.len }, true);
}

void lookup_start(struct session *s, const struct message *call)
{
    s->lookup.count++;
    s->lookup.pages = 0;
    compose_meta(&s->lookup.meta, call);
    ask(s, (struct span){ 0 });
}

void lookup_park(struct session *s, const struct message *m, struct batch *batch)
{
    struct parked *p = xcalloc(1, sizeof(*p) + m->text.len);

    p->batch = batch_hold(batch);
    p->len = m->text.len;
    memcpy(p->text, m->text.data, p->len);
    STAILQ_INSERT_TAIL(&s->lookup.parked, p, next);
    s->lookup.parked_bytes += sizeof(*p) + p->len;
}

void lookup_tools_changed(struct session *s)
{
    s->lookup.stale = s->lookup.pages > 0;
    catalog_clear(&s->catalog);
}

static void end_request(struct session *s)
{
    pending_remove(&s->peers[SIDE_CLIENT].asked, take_ptr(&s->lookup.request));
}

static void empty(struct session *s)
{
    struct lookup *l = &s->lookup;

    for (struct parked *p = STAILQ_FIRST(&l->parked), *next; p; p = next) {
        if (l->replaying) {
            struct message m;
            message_read(SIDE_CLIENT, p->text, p->len, s->config.policy->limits.depth, &m);
            session_handle(s, &m, p->batch);
        }
        batch_release(s, p->batch);
        next = STAILQ_NEXT(p, next);
        free(p);
    }
    STAILQ_INIT(&l->parked);
    l->parked_bytes = 0;
    buf_done(&l->meta);
}

static void replay(struct session *s, const char *failure)
{
    s->lookup.failure = failure;
    s->lookup.replaying = true;
    empty(s);
    s->lookup.replaying = false;
}

void lookup_answered(struct session *s, const struct message *answer, struct span cursor)
{
    struct lookup *l = &s->lookup;

    end_request(s);
    if (answer->error.len > 0)
        replay(s, "answered tools/list with an error");
    else if (!l->stale && cursor.len == 0)
        replay(s, NULL);
    else if (++l->pages >= MAX_PAGES)
        replay(s, "lists its tools on too many pages");
    else
        ask(s, l->stale ? (struct span){ 0 } : cursor);
}

void lookup_fail(struct session *s, const char *why)
{
    end_request(s);
    replay(s, why);
}

void lookup_done(struct session *s)
{
    if (s->lookup.request)
        end_request(s);
    empty(s);
}
