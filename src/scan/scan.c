#include "scan/scan.h"

#include "mcp/json.h"
#include "scan/hidden.h"

static void note(const struct scan_context *context, struct scan_result *result, const char *rule,
                 struct sighting seen)
{
    if (!seen.level || (context && context->waived && strings_has(context->waived, rule)))
        return;
    result->verdict = GREATER(result->verdict, seen.level);
    FOR_EACH_IN (finding, &result->findings)
        if (finding->rule == rule && finding->level >= seen.level)
            return;
    *list_add(&result->findings) =
        (struct scan_finding){ rule, seen.level, xstrdup(""),
                               xstrndup(seen.match.data, LESSER(seen.match.len, 120)) };
}

static void scan(struct span value, const struct scan_context *context, bool quoting,
                 struct scan_result *result)
{
    scoped(buf_done) struct buf text = { .max = SIZE_MAX / 2 };

    *result = (struct scan_result){ 0 };
    for (struct span token; jtext_token(&value, &token);) {
        if (jtext_type(token) != JTEXT_STRING)
            continue;
        buf_truncate(&text, 0);
        (void)jtext_decode(token, &text);
        struct span s = { buf_text(&text), text.len };
        note(context, result, "hidden-characters", hidden_characters(s, quoting));
        note(context, result, "terminal-escape", hidden_by_terminal(s, quoting));
        if (!quoting)
            note(context, result, "padding", hidden_by_padding(s));
    }
}

void scan_descriptor(struct span descriptor, const struct scan_context *context,
                     struct scan_result *ret_result)
{
    scan(descriptor, context, false, ret_result);
}

void scan_content(struct span value, const struct scan_context *context,
                  struct scan_result *ret_result)
{
    scan(value, context, jtext_type(value) != JTEXT_STRING, ret_result);
}

void scan_result_done(struct scan_result *result)
{
    FOR_EACH_IN (finding, &result->findings) {
        free(finding->where);
        free(finding->match);
    }
    free(result->findings.items);
    *result = (struct scan_result){ 0 };
}
