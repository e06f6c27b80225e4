/* The flags and operands that `run`, `exec` and `check` share. */
#pragma once
#include "policy/policy.h"

enum policy_use {
    USE_RUN,
    USE_EXEC, /* no MCP, so settings about tools and calls do not apply */
    USE_CHECK,
};

/* Loads the policy that the command line describes. Returns NULL once it has printed help or an
 * error, with the exit status in `ret_status`. */
struct policy *options_load(int argc, char **argv, enum policy_use use, int *ret_status);
