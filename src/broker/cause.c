#include "broker/cause.h"

static bool any_has(const struct net_rules *rules, const char *name, const struct endpoint *to)
{
    FOR_EACH_IN (rule, rules)
        if ((!to || rule->port == to->port) && ((*name && net_rule_has_name(rule, name)) ||
                                                (to && net_rule_has_address(rule, &to->ip))))
            return true;
    return false;
}

struct cause cause_of_denial(const struct server_policy *policy, const char *name,
                             const struct endpoint *to)
{
    if (policy->scope_call && any_has(&policy->network, name, to))
        return (struct cause){ "lease", "--scope server" };
    FOR_EACH_IN (tool, &policy->tools)
        if (any_has(&tool->network, name, to))
            return (struct cause){ "lease", NULL };
    return (struct cause){ "no-grant", NULL };
}
