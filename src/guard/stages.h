/* The stages of guard_check(). Each returns whether the message goes on to the next. */
#pragma once
#include "guard/guard.h"

bool wire_check(const struct guard_input *in, struct guard_verdict *v);
bool route_check(const struct guard_input *in, struct guard_verdict *v);
bool descriptor_check(const struct guard_input *in, struct guard_verdict *v);

/* These judge a tool, both when it is called and when it is listed, so the two cannot disagree. */
bool access_check_tool(const struct guard_input *in, const char *name, struct guard_verdict *v);
bool tier_check_tool(const struct guard_input *in, const char *name, struct guard_verdict *v);
bool guard_check_tool(const struct guard_input *in, const char *name, struct guard_verdict *v);

/* Whether the verdict on this tool depends on what the server says about it. */
bool tier_needs_descriptor(const struct server_policy *policy, const char *name);

/* Returns false. */
bool guard_refuse(struct guard_verdict *v, const char *rule, enum rpc_code code, const char *fmt,
                  ...) printf_like(4, 5);
