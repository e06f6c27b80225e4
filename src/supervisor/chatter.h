/* An MCP server's stderr: always drained, and quoted on the console line by line. */
#pragma once
#include "supervisor/console.h"

struct chatter;

/* Takes `fd`. `console` and `name` must outlive the chatter. */
struct chatter *chatter_new(struct event_base *base, int fd, struct console *console,
                            const char *name);
struct chatter *chatter_free(struct chatter *c);

/* The server is dead: quotes the rest now, since it often says why. */
void chatter_finish(struct chatter *c);
