#include "guard/stages.h"

static const struct stage {
    bool (*check)(const struct guard_input *in, struct guard_verdict *v);
    bool (*check_tool)(const struct guard_input *in, const char *name, struct guard_verdict *v);
} stages[] = {
    { .check = wire_check }, /* first: the others rely on a message that has one meaning */
    { .check = route_check },
    { .check = descriptor_check },
    { .check_tool = access_check_tool },
    { .check_tool = tier_check_tool },
};

void guard_check(const struct guard_input *in, struct guard_verdict *ret_verdict)
{
    bool tool_call = in->message->method == METHOD_TOOLS_CALL;

    *ret_verdict = (struct guard_verdict){ .action = GUARD_PASS };
    FOR_EACH (stage, stages) {
        if (stage->check && !stage->check(in, ret_verdict))
            return;
        if (stage->check_tool && tool_call && !stage->check_tool(in, in->subject, ret_verdict))
            return;
    }
}

bool guard_check_tool(const struct guard_input *in, const char *name, struct guard_verdict *v)
{
    FOR_EACH (stage, stages)
        if (stage->check_tool && !stage->check_tool(in, name, v))
            return false;
    return true;
}

bool guard_refuse(struct guard_verdict *v, const char *rule, enum rpc_code code, const char *fmt,
                  ...)
{
    guard_verdict_done(v);
    *v = (struct guard_verdict){ .action = GUARD_REFUSE, .rule = rule, .code = code };

    va_list ap;
    va_start(ap, fmt);
    v->why = xvasprintf(fmt, ap);
    va_end(ap);
    return false;
}

void guard_verdict_done(struct guard_verdict *v)
{
    free(take_ptr(&v->why));
    buf_done(&v->rewritten);
}
