/* The supervisor's stderr. It never blocks: what nobody reads is dropped, and counted. */
#pragma once
#include <event2/event.h>

#include "base/macro.h"

struct console;

struct console *console_new(struct event_base *base, int fd);
struct console *console_free(struct console *c); /* first writes what fits without waiting long */

/* One escaped line from toolcell itself. Servers cannot crowd it out. */
void console_say(struct console *c, const char *fmt, ...) printf_like(2, 3);
