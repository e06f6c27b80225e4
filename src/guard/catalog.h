/* What a server has said about its tools. */
#pragma once
#include "base/macro.h"

#define CATALOG_MAX_BYTES (4 * MIB)

struct tool {
    const char *name;
    bool read_only; /* the server's hint */
};

/* Zero when empty. */
struct catalog {
    void *by_name;
    size_t bytes;
};

/* Copies the tool; NULL once the catalog is full. A name that is listed twice is read-only only if
 * both say so. */
const struct tool *catalog_add(struct catalog *c, const struct tool *tool);
const struct tool *catalog_find(const struct catalog *c, const char *name);
void catalog_clear(struct catalog *c);
