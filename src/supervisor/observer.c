#include "supervisor/observer.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/path.h"
#include "cell/uplink.h"
#include "events.h"
#include "supervisor/reach.h"
#include "supervisor/ring.h"

/* The kernel wakes a reader only when it has caught up, so waiting a moment turns a burst of
 * events into one wake-up. */
#define GATHER_MS 2

struct observer {
    struct observer_config config;
    struct ring ring;
    struct event *stirred, *gathered;
    uint64_t lost;
};

struct parts {
    struct path_event event;
    struct span part[PART_COUNT];
};

static bool split(struct span bytes, struct parts *ret_parts)
{
    if (bytes.len < sizeof(ret_parts->event))
        return false;
    memcpy(&ret_parts->event, bytes.data, sizeof(ret_parts->event));

    size_t at = sizeof(ret_parts->event);
    for (int i = 0; i < PART_COUNT; i++) {
        size_t len = ret_parts->event.part_bytes[i];
        if (len > bytes.len - at)
            return false;
        ret_parts->part[i] = (struct span){ bytes.data + at, len };
        at += len;
    }
    return true;
}

static struct strings split_at_nul(struct span bytes)
{
    struct strings list = { 0 };
    for (size_t at = 0, len; at < bytes.len; at += len + 1) {
        len = strnlen(bytes.data + at, bytes.len - at);
        strings_take(&list, xstrndup(bytes.data + at, len));
    }
    return list;
}

/* A base that the kernel could not follow to the root starts with "...". */
static char *path_from(const struct parts *p, enum event_part base)
{
    scoped(strings_done) struct strings upward = split_at_nul(p->part[base]);
    scoped(freep) char *name = xstrndup(p->part[base + 1].data, p->part[base + 1].len);
    struct buf path = { .max = 3 * EVENT_PART_BYTES };

    if (name[0] != '/') {
        buf_puts(&path, p->event.cut & (1U << base) ? "/..." : "");
        for (size_t i = upward.count; i-- > 0;)
            buf_printf(&path, "/%s", upward.items[i]);
    }
    buf_printf(&path, "/%s", name);
    path_tidy(path.data);
    return path.data;
}

static void on_exec(struct observer *o, const struct parts *p)
{
    scoped(freep) char *path = path_from(p, PART_BASE);
    scoped(strings_done) struct strings argv = split_at_nul(p->part[PART_OTHER_NAME]);

    /* Half a token would get past redaction. */
    if (argv.count > 0 && (p->event.cut & (1U << PART_OTHER_NAME))) {
        free(argv.items[argv.count - 1]);
        argv.items[argv.count - 1] = xstrdup("...");
    }
    struct record action = {
        .type = RECORD_EXEC,
        .source = SOURCE_EBPF,
        .target = path,
        .verdict = VERDICT_ALLOW,
        .fields = { field_argv("argv", argv.items), field_number("pid", p->event.head.pid) },
    };
    journal_action(o->config.journal, &action);
}

static const char *name_of_op(const struct path_event *e)
{
    static const char *const names[] = {
        [FILE_OP_MKDIR] = "mkdir",    [FILE_OP_MKNOD] = "create", [FILE_OP_UNLINK] = "unlink",
        [FILE_OP_RENAME] = "rename",  [FILE_OP_LINK] = "link",    [FILE_OP_SYMLINK] = "symlink",
        [FILE_OP_TRUNCATE] = "write", [FILE_OP_CHMOD] = "chmod",
    };
    if (e->op == FILE_OP_OPEN)
        return e->flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC) ? "write" : "read";
    return e->op < COUNT_OF(names) ? names[e->op] : NULL;
}

static void on_file(struct observer *o, const struct parts *p)
{
    const char *op = name_of_op(&p->event);
    if (!op)
        return;

    scoped(freep) char *path = path_from(p, PART_BASE);
    int error = -p->event.result;
    struct refusal refusal = reach_judge(o->config.plan, path, strcmp(op, "read") != 0, error);
    struct record action = {
        .type = RECORD_FILE,
        .source = SOURCE_EBPF,
        .target = path,
        .verdict = VERDICT_DENY,
        .rule = refusal.rule,
        .fields = { field_text("op", op), field_text("error", strerrorname_np(error)),
                    field_text("fix", refusal.fix), field_number("pid", p->event.head.pid) },
    };
    if (refusal.rule)
        journal_action(o->config.journal, &action);
    free(refusal.fix);
}

static void on_net(struct observer *o, struct span bytes)
{
    struct net_event e;
    if (bytes.len != sizeof(e))
        return;
    memcpy(&e, bytes.data, sizeof(e));

    struct attempt attempt = {
        .source = SOURCE_EBPF,
        .to.port = e.port,
        .protocol = e.protocol,
        .allowed = e.verdict != NET_DENIED,
        .own_listener = e.verdict == NET_OWN_LISTENER,
        .pid = e.head.pid,
    };
    memcpy(attempt.to.ip.bytes, e.address, sizeof(e.address));
    broker_record(o->config.broker, &attempt);
}

static void on_event(void *ctx, struct span bytes)
{
    struct event_head head = { 0 };
    struct parts parts;

    memcpy(&head, bytes.data, LESSER(sizeof(head), bytes.len));
    if (head.kind == EVENT_NET)
        on_net(ctx, bytes);
    else if (head.kind == EVENT_EXEC && split(bytes, &parts))
        on_exec(ctx, &parts);
    else if (head.kind == EVENT_FILE && split(bytes, &parts))
        on_file(ctx, &parts);
}

void observer_settle(struct observer *o)
{
    uint64_t lost;

    /* Events are lost only while the ring is full, and a full ring is emptied in two passes at
     * most. After smaller ones there is no need to ask. */
    if (ring_drain(&o->ring, on_event, o) >= EVENT_RING_BYTES / 4 &&
        channel_events_lost(o->config.channel, &lost) == 0) {
        journal_lost(o->config.journal, lost - o->lost);
        o->lost = lost;
    }
}

static void on_stirred(unused evutil_socket_t fd, unused short what, void *arg)
{
    struct observer *o = arg;
    struct timeval moment = clock_interval(GATHER_MS);
    event_add(o->gathered, &moment);
}

static void on_gathered(unused evutil_socket_t fd, unused short what, void *arg)
{
    struct observer *o = arg;
    observer_settle(o);
    event_add(o->stirred, NULL);
}

int observer_new(const struct observer_config *config, int ring_fd, struct observer **ret_observer)
{
    struct observer *o = xcalloc(1, sizeof(*o));

    o->config = *config;
    o->stirred = event_new(config->base, ring_fd, EV_READ, on_stirred, o);
    o->gathered = evtimer_new(config->base, on_gathered, o);
    int r = ring_init(&o->ring, ring_fd);
    if (r < 0) {
        observer_free(o);
        return r;
    }
    event_add(o->stirred, NULL);
    *ret_observer = o;
    return 0;
}

struct observer *observer_free(struct observer *o)
{
    if (!o)
        return NULL;
    event_free(o->stirred);
    event_free(o->gathered);
    ring_done(&o->ring);
    free(o);
    return NULL;
}
