/* Tells a file operation that the cell refused from one that simply failed. */
#pragma once
#include "cell/plan.h"

struct refusal {
    const char *rule; /* NULL: not the cell's doing, or too routine to mention */
    char *fix;        /* allocated; may be NULL */
};

/* `path` is absolute and tidy; `error` is the errno. */
struct refusal reach_judge(const struct plan *plan, const char *path, bool writing, int error);
