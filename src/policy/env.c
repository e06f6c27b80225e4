/* The `env` key. Values may be secrets, so no message here repeats one. */
#include "base/text.h"
#include "policy/keys.h"
#include "policy/unenforced.h"

#define MAX_VARIABLES 1024

static bool is_variable_name(const char *name)
{
    static const char allowed[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-";
    return *name && *name != '-' && !name[strspn(name, allowed)];
}

/* A later setting replaces an earlier one, so that a flag overrides the file. */
static int env_set(struct loader *l, struct server_policy *server, const char *name,
                   const char *value, struct origin at)
{
    struct env_rule *rule = NULL;

    if (!is_variable_name(name))
        return load_fail(l, at,
                         "a variable's name holds only letters, digits, '_', '.' and '-'; write "
                         "NAME or NAME=VALUE, one for each variable");
    FOR_EACH_IN (earlier, &server->env)
        if (text_is(earlier->name, name))
            rule = earlier;
    if (!rule) {
        if (server->env.count == MAX_VARIABLES)
            return load_fail(l, at, "more than %d variables; pass fewer", MAX_VARIABLES);
        rule = list_add(&server->env);
        rule->name = xstrdup(name);
    }
    free(take_ptr(&rule->value));
    if (value)
        rule->value = text_after(value, "~/") ? expand_home(l, value) : xstrdup(value);
    rule->at = at;

    if (value && (text_after(value, "${") || (value[0] == '$' && text_is(value + 1, name))))
        load_warn(l, at, "%s is passed as written, unexpanded; give it no value to pass your own",
                  name);
    return 0;
}

static int read_pair(struct loader *l, struct server_policy *server, const struct node_pair *pair)
{
    const struct node *value = pair->value;

    int r = unenforced_check_keys(l, "a variable", value);
    if (r < 0)
        return r;
    if (!value->text)
        return load_fail(l, value->at, "a variable's value is text; put it in quotes");
    return env_set(l, server, pair->key->text, value->kind == NODE_NULL ? NULL : value->text,
                   pair->key->at);
}

int env_read(struct loader *l, const struct node *value, void *draft)
{
    struct server_policy *server = ((struct draft *)draft)->server;

    if (value->kind == NODE_MAP) {
        FOR_EACH_IN (pair, &value->pairs) {
            int r = read_pair(l, server, pair);
            if (r < 0)
                return r;
        }
        return 0;
    }
    const char *text = NULL;
    int r = value_text(l, value, &text);
    if (r < 0)
        return r;
    size_t len = strcspn(text, "=");
    scoped(freep) char *name = xstrndup(text, len);
    return env_set(l, server, name, text[len] ? text + len + 1 : NULL, value->at);
}
