/* One TCP connection from a cell, joined to one that the broker dials. */
#pragma once
#include <event2/event.h>
#include <sys/queue.h>

#include "broker/hello.h"
#include "broker/routes.h"

struct tunnel;

struct tunnel_ops {
    /* The client has named a host; NULL if its hello was invalid. False resets the connection. */
    bool (*named)(void *ctx, struct tunnel *t, const char *name);
    /* `dial_error` is 0 unless no upstream could be reached. The tunnel is freed afterwards. */
    void (*ended)(void *ctx, struct tunnel *t, int dial_error);
};

struct tunnel_end {
    struct tunnel *tunnel;
    int fd;
    struct event *readable, *writable;
    struct buf unsent; /* to this end */
    bool finished;     /* it has sent all that it will */
};

struct tunnel {
    LIST_ENTRY(tunnel) link; /* the owner's */
    struct endpoint to;      /* as the cell dialled it */
    struct way way;          /* its `rule` is not kept up to date */

    struct event_base *base;
    const struct tunnel_ops *ops;
    void *ctx;
    struct tunnel_end cell, upstream;
    size_t attempt;
    bool connected, inspecting;
    struct buf hello;
    size_t hello_passed, hello_reads;
};

/* Takes `fd`. Nothing happens before the loop next runs. */
struct tunnel *tunnel_new(struct event_base *base, int fd, const struct endpoint *to,
                          const struct way *way, const struct tunnel_ops *ops, void *ctx);

/* The same for two sockets, which it takes. `dialling` may still be connecting. */
struct tunnel *tunnel_join(struct event_base *base, int fd, int dialling,
                           const struct tunnel_ops *ops, void *ctx);

/* Resets both connections. A reset, unlike a FIN, makes a client's pool drop one at once. */
void tunnel_reset(struct tunnel *t);
void socket_reset(int *fd);
