/* Reads a list of tools into the catalog, and takes out those that cannot be called. */
#include "base/text.h"
#include "guard/stages.h"
#include "mcp/keys.h"

static bool unclear(struct guard_verdict *v, struct span key)
{
    return guard_refuse(v, "descriptor.keys", RPC_INVALID_PARAMS,
                        "the key %.*s is repeated, differs from a standard one only in case, or "
                        "holds NUL, so readers would disagree on it",
                        (int)LESSER(key.len, 100), key.data);
}

static bool check_one(const struct guard_input *in, struct span descriptor, struct guard_verdict *v)
{
    static const char *const top_names[] = {
        "name", "annotations", "title", "description", "inputSchema", "outputSchema", NULL,
    };
    static const char *const hint_names[] = { "readOnlyHint", NULL };
    struct keys_pick top = { .names = top_names }, hints = { .names = hint_names };
    scoped(buf_done) struct buf name = { .max = descriptor.len };

    keys_offer_all(&top, descriptor);
    keys_offer_all(&hints, top.values[1]);

    /* Exact, because an honest schema may have the properties -a and -A. */
    struct span key = keys_find_unclear(descriptor, KEYS_ANY_DEPTH, KEYS_EXACT);
    if (key.len || top.unclear.len || hints.unclear.len)
        return unclear(v, key.len ? key : top.unclear.len ? top.unclear : hints.unclear);
    if (jtext_decode(top.values[0], &name) < 0)
        return guard_refuse(v, "descriptor.name", RPC_INVALID_PARAMS, "its name is not text");

    struct tool tool = { buf_text(&name), span_is(hints.values[0], "true") };
    if (tier_needs_descriptor(in->policy, tool.name) && !catalog_add(in->catalog, &tool))
        return guard_refuse(v, "descriptor.count", RPC_INVALID_PARAMS,
                            "the server's tool names take more than %zu bytes", CATALOG_MAX_BYTES);
    return guard_check_tool(in, tool.name, v);
}

bool descriptor_check(const struct guard_input *in, struct guard_verdict *v)
{
    static const char *const names[] = { "tools", "nextCursor", NULL };
    const struct message *m = in->message;
    struct keys_pick page = { .names = names };

    if (m->kind != MESSAGE_RESPONSE || in->answers != METHOD_TOOLS_LIST || m->result.len == 0)
        return true;
    keys_offer_all(&page, m->result);
    if (page.unclear.len)
        return unclear(v, page.unclear);

    /* Go writes an empty list as null. */
    struct span tools = page.values[0];
    if (jtext_type(tools) > JTEXT_NULL && jtext_type(tools) != JTEXT_ARRAY)
        return guard_refuse(v, "descriptor.list", RPC_INTERNAL_ERROR, "`tools` must be an array");
    if (jtext_type(page.values[1]) > JTEXT_NULL)
        v->cursor = page.values[1];

    scoped(buf_done) struct buf kept = { .max = tools.len };
    scoped(freep) char *first_why = NULL;
    size_t hidden = 0, surprises = 0;
    for (struct jtext_iter it = jtext_iter(tools); jtext_next(&it);) {
        scoped(guard_verdict_done) struct guard_verdict one = { 0 };
        if (check_one(in, it.value, &one)) {
            buf_puts(&kept, kept.len ? "," : "");
            buf_add(&kept, it.value.data, it.value.len);
            continue;
        }
        hidden++;

        /* Whoever denied a tool by name expects it to be gone. */
        if (!text_is(one.rule, "access.deny") && surprises++ == 0) {
            v->rule = one.rule;
            first_why = take_ptr(&one.why);
        }
    }
    if (surprises > 0)
        v->why = xasprintf("left %zu of the server's tools out of a list; the first because %s",
                           surprises, first_why);
    if (hidden > 0) {
        v->rewritten.max = m->text.len;
        compose_splice(&v->rewritten, m->text, jtext_inside(tools),
                       (struct span){ kept.data, kept.len });
    }
    return true;
}
