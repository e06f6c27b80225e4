/* Does it have somewhere to go? */
#include "guard/stages.h"

static bool find_tool(const struct guard_input *in, struct guard_verdict *v)
{
    if (!tier_needs_descriptor(in->policy, in->subject) || catalog_find(in->catalog, in->subject))
        return true;
    if (!in->looked_up) {
        v->action = GUARD_LOOK_UP;
        return false;
    }
    if (in->lookup_failure)
        return guard_refuse(v, "route.no_catalog", RPC_TOOL_ERROR,
                            "tier %u must know whether '%.128s' only reads, but the server %s; "
                            "if it does, set `access: read` for it under `tools` in the config",
                            in->policy->tier->level, in->subject, in->lookup_failure);
    return guard_refuse(v, "route.unknown_tool", RPC_INVALID_PARAMS,
                        "the server lists no tool '%.128s'", in->subject);
}

bool route_check(const struct guard_input *in, struct guard_verdict *v)
{
    const struct message *m = in->message;

    if (m->kind == MESSAGE_RESPONSE && !in->id_pending)
        return guard_refuse(v, "route.unknown_id", RPC_INVALID_REQUEST,
                            "it answers no pending request");
    if (m->kind != MESSAGE_REQUEST)
        return true;

    if (in->id_pending)
        return guard_refuse(v, "route.duplicate_id", RPC_INVALID_REQUEST,
                            "a request with this id is still pending; use a new id");
    if (in->receiver)
        return guard_refuse(v, "route.closed", RPC_INTERNAL_ERROR, "%s", in->receiver);
    if (in->pending >= in->policy->limits.pending)
        return guard_refuse(v, "route.pending", RPC_INTERNAL_ERROR,
                            "%zu requests are pending, which is the limit; wait for answers, or "
                            "raise limits.pending in the config",
                            in->pending);
    if (m->from == SIDE_SERVER && m->method != METHOD_OTHER)
        return guard_refuse(v, "route.direction", RPC_INVALID_REQUEST, "only clients send %s",
                            method_name(m->method));
    return m->method != METHOD_TOOLS_CALL || find_tool(in, v);
}
