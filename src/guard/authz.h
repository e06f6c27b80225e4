/* What a server's `principals` rules let a caller use. No I/O. */
#pragma once
#include "policy/policy.h"

struct principal {
    const char *name;             /* "uid:1000" on stdio */
    const char *issuer;           /* NULL on stdio */
    const struct strings *scopes; /* may be NULL */
};

enum subject_kind {
    SUBJECT_TOOL,
    SUBJECT_PROMPT,
    SUBJECT_RESOURCE,
    SUBJECT_TEMPLATE, /* a uriTemplate in a list: allowed if it may lead to an allowed resource */
};

/* On refusal, `err` gets the cause and the fix. */
bool authz_allows(const struct server_policy *server, const struct principal *who,
                  enum subject_kind kind, const char *subject, struct error *err);

/* Whether results depend on the principal. */
bool authz_in_use(const struct server_policy *server);

/* The lowest limit that the caller's rules put on all of its calls together, or NULL. */
const struct rate *authz_rate(const struct server_policy *server, const struct principal *who);

bool authz_rule_applies(const struct principal_rule *rule, const struct principal *who);
