/* Why no rule allows a destination right now. */
#pragma once
#include "policy/policy.h"

struct cause {
    const char *rule; /* "lease" if some call would have it open, else "no-grant" */
    const char *fix;  /* NULL: allowing the destination is the fix */
};

/* `name` may be empty; without `to`, any port of that name counts. */
struct cause cause_of_denial(const struct server_policy *policy, const char *name,
                             const struct endpoint *to);
