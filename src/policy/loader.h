/* What the files of this module share while a policy is being loaded. */
#pragma once
#include "policy/load.h"
#include "policy/node.h"

#define TIER_COUNT 4
#define TIER_DEFAULT 2

struct policy_storage {
    struct strings origins;
    struct tier tiers[TIER_COUNT]; /* `level` is zero until one is loaded */
};

struct loader {
    const struct policy_request *request;
    struct policy *policy;
    struct node_pool pool;
    const char *home, *working_dir;
    const char *dir; /* where relative paths start: the file's folder, or `working_dir` */
    const char *key; /* the one being read, for errors */
    struct error *err;
};

/* Fills the error with the place, then the cause and the fix. Evaluates to -EINVAL. */
#define load_fail(l, at, fmt, ...) \
    error_set((l)->err, -EINVAL, "%s: " fmt, (at).text ?: "the command line", ##__VA_ARGS__)

#define load_warn(l, at, fmt, ...) \
    strings_take(&(l)->policy->warnings, xasprintf("%s: " fmt, (at).text, ##__VA_ARGS__))

/* A server being read: the target of its keys. */
struct draft {
    struct server_policy *server;
    /* The first rule that says `direct: true`, the first that does not mention it, and the first
     * `direct: false` on a rule or on the server. */
    struct origin rule_direct_at, rule_silent_at, not_direct_at;
};

/* server.c: applies `node`, which may be NULL, and then the command line. */
int server_read(struct loader *l, const struct node *name, const struct node *node);

/* env.c, egress.c, grants.c: readers of keys whose target is a draft, and checks of the result. */
int env_read(struct loader *l, const struct node *value, void *draft);
int egress_read_rule(struct loader *l, const struct node *value, void *draft);
int egress_read_direct(struct loader *l, const struct node *value, void *draft);
int egress_check(struct loader *l, const struct draft *draft);
int grants_check(struct loader *l, const struct server_policy *server);

/* tier.c */
int tier_get(struct loader *l, unsigned level, const struct tier **ret_tier);
void tier_done(struct tier *tier);

enum tier_power {
    POWER_WRITE_TOOLS,
    POWER_WRITE_FILES,
    POWER_DEVICES,
    POWER_ANY_EGRESS,
};

/* Unless `tier` has the power that `what` needs, fails and names the lowest tier that has. */
int tier_require(struct loader *l, const struct tier *tier, enum tier_power power, struct origin at,
                 const char *what);

/* builtin.c */
struct span tier_builtin(unsigned level);
