/* May this tool be used, by the config and by the tier? */
#include "guard/stages.h"

static enum access configured_access(const struct server_policy *policy, const char *name)
{
    const struct tool_rule *rule = policy_tool(policy, name);
    return rule ? rule->access : ACCESS_UNSET;
}

bool access_check_tool(const struct guard_input *in, const char *name, struct guard_verdict *v)
{
    const struct tool_rule *rule = policy_tool(in->policy, name);
    if (!rule || !rule->deny)
        return true;
    return guard_refuse(v, "access.deny", RPC_TOOL_ERROR,
                        "the tool '%s' is denied by %s; to allow it, remove `%s: deny` there", name,
                        rule->at.text ?: "the config", name);
}

bool tier_needs_descriptor(const struct server_policy *policy, const char *name)
{
    if (policy->tier->write_tools)
        return false;
    const struct tool_rule *rule = policy_tool(policy, name);
    return !rule || (!rule->deny && rule->access == ACCESS_UNSET);
}

bool tier_check_tool(const struct guard_input *in, const char *name, struct guard_verdict *v)
{
    const struct tier *tier = in->policy->tier;
    if (tier->write_tools)
        return true;

    enum access access = configured_access(in->policy, name);
    const struct tool *tool = catalog_find(in->catalog, name);
    if (access == ACCESS_READ || (access == ACCESS_UNSET && tool && tool->read_only))
        return true;
    return guard_refuse(v, "tier.read_only", RPC_TOOL_ERROR,
                        "tier %u allows only tools that read, and %s '%.128s' as one; use --tier "
                        "%u or, if it only reads, set `access: read` for it under `tools` in the "
                        "config",
                        tier->level,
                        access == ACCESS_UNSET ? "the server does not mark"
                                               : "the config does not count",
                        name, tier->level + 1);
}
