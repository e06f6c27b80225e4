#include "guard/catalog.h"

#include <search.h>
#include <string.h>

#include "base/alloc.h"

static int compare(const void *a, const void *b)
{
    return strcmp(((const struct tool *)a)->name, ((const struct tool *)b)->name);
}

static struct tool *find(const struct catalog *c, const char *name)
{
    struct tool **found = tfind(&(struct tool){ .name = name }, &c->by_name, compare);
    return found ? *found : NULL;
}

const struct tool *catalog_find(const struct catalog *c, const char *name)
{
    return find(c, name);
}

const struct tool *catalog_add(struct catalog *c, const struct tool *tool)
{
    struct tool *entry = find(c, tool->name);
    if (entry) {
        entry->read_only &= tool->read_only;
        return entry;
    }

    size_t name_size = strlen(tool->name) + 1, size = sizeof(*entry) + name_size;
    if (size > CATALOG_MAX_BYTES - c->bytes)
        return NULL;
    c->bytes += size;
    entry = xcalloc(1, size);
    *entry = *tool;
    entry->name = memcpy(entry + 1, tool->name, name_size);
    if (!tsearch(entry, &c->by_name, compare))
        abort();
    return entry;
}

void catalog_clear(struct catalog *c)
{
    tdestroy(c->by_name, free);
    *c = (struct catalog){ 0 };
}
