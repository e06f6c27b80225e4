#include <inttypes.h>
#include <strings.h>

#include "base/path.h"
#include "base/size.h"
#include "base/text.h"
#include "policy/keys.h"

#define MAX_PROCESSES 4194304 /* the most that pids.max takes */

static int expected(struct loader *l, const struct node *node, const char *what)
{
    if (node->text && *node->text)
        return load_fail(l, node->at, "'%s' takes %s, not '%s'", l->key, what, node->text);
    return load_fail(l, node->at, "'%s' takes %s, not %s", l->key, what,
                     node->kind == NODE_LIST  ? "a list"
                     : node->kind == NODE_MAP ? "a mapping"
                                              : "an empty value");
}

int value_map(struct loader *l, const struct node *node)
{
    if (node->kind == NODE_MAP || node->kind == NODE_NULL)
        return 0;
    return expected(l, node, "a mapping (key: value, with a space after the colon)");
}

int value_text(struct loader *l, const struct node *node, const char **ret_text)
{
    if (node->kind != NODE_TEXT || !*node->text)
        return expected(l, node, "text");
    *ret_text = node->text;
    return 0;
}

int value_bool(struct loader *l, const struct node *node, bool *ret_value)
{
    static const char *const words[] = { "false", "true", "no", "yes", "off", "on" };

    for (size_t i = 0; node->text && i < COUNT_OF(words); i++)
        if (strcasecmp(node->text, words[i]) == 0) {
            *ret_value = i % 2;
            return 0;
        }
    return expected(l, node, "true or false");
}

int value_choice(struct loader *l, const struct node *node, const char *const *choices)
{
    scoped(buf_done) struct buf all = { .max = KIB };

    for (int i = 0; choices[i]; i++) {
        if (node->text && text_is(node->text, choices[i]))
            return i;
        buf_printf(&all, "%s'%s'", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    }
    return expected(l, node, buf_text(&all));
}

int value_number(struct loader *l, const struct node *node, uint64_t min, uint64_t max,
                 uint64_t *ret_value)
{
    uint64_t value = 0;

    if (!node->text || text_number(node->text, max, &value) < 0 || value < min) {
        scoped(freep) char *what =
            xasprintf("a whole number from %" PRIu64 " to %" PRIu64, min, max);
        return expected(l, node, what);
    }
    *ret_value = value;
    return 0;
}

int value_size(struct loader *l, const struct node *node, uint64_t min, uint64_t max,
               uint64_t *ret_bytes)
{
    uint64_t bytes = 0;

    if (!node->text || size_parse(node->text, &bytes) < 0 || bytes < min || bytes > max) {
        char least[SIZE_TEXT_SIZE], most[SIZE_TEXT_SIZE];
        size_format(min, least);
        size_format(max, most);
        scoped(freep) char *what = xasprintf("a size such as 512MiB, from %s to %s", least, most);
        return expected(l, node, what);
    }
    *ret_bytes = bytes;
    return 0;
}

int value_version(struct loader *l, const struct node *node, unused void *ignored)
{
    if (node->text && text_is(node->text, "1"))
        return 0;
    return expected(l, node, "1, the only format that this toolcell reads");
}

int value_memory(struct loader *l, const struct node *node, uint64_t *ret_bytes)
{
    return value_size(l, node, MIB, SIZE_LARGEST, ret_bytes);
}

int value_processes(struct loader *l, const struct node *node, uint64_t *ret_count)
{
    return value_number(l, node, 1, MAX_PROCESSES, ret_count);
}

char *expand_home(const struct loader *l, const char *text)
{
    const char *rest = text_after(text, "~/");
    if (rest)
        return path_join(l->home, rest + strspn(rest, "/"));
    return xstrdup(text_is(text, "~") ? l->home : text);
}

char *absolute_path(const char *dir, const char *path)
{
    scoped(freep) char *joined = path_join(dir, path);
    char *tidy = xcalloc(strlen(joined) + 1, 1), *end = tidy;

    *tidy = '/';
    for (char *rest = joined; rest;) {
        const char *name = strsep(&rest, "/");
        if (*name && !text_is(name, "."))
            end = stpcpy(stpcpy(end, "/"), name);
    }
    return tidy;
}

int value_path(struct loader *l, const struct node *node, char **ret_path)
{
    const char *text = node->text;

    if (!text || !*text || (node->kind == NODE_NULL && !text_is(text, "~")))
        return expected(l, node, "a path");
    if (text[0] == '$' || (text[0] == '~' && text[1] && text[1] != '/'))
        return load_fail(l, node->at,
                         "only ~ and ~/ are expanded, so '%s' is not; write the path out, or put "
                         "./ before a name that really starts so",
                         text);
    scoped(freep) char *expanded = expand_home(l, text);
    *ret_path = absolute_path(l->dir, expanded);
    return 0;
}
