#include "policy/provenance.h"

#include <ctype.h>
#include <fnmatch.h>

#include "base/path.h"
#include "base/text.h"

#define MODULES "node_modules/"
#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static bool is_one_of(const char *word, const char *const *words)
{
    while (*words && !text_is(*words, word))
        words++;
    return *words;
}

#define ONE_OF(word, ...) is_one_of((word), (const char *[]){ __VA_ARGS__, NULL })

/* A version, range or tag, as against an alias, a URL, a repository or an archive. */
static bool is_version(const char *text)
{
    return text[0] != '.' && !text[strspn(text, ALPHANUMERIC ".-+*^~<>=!,| ")] &&
           !strstr(text, ".tgz") && !strstr(text, ".tar") && !strstr(text, ".whl") &&
           !strstr(text, ".zip");
}

static char *npm_name(const char *spec)
{
    const char *at = *spec ? strchrnul(spec + 1, '@') : spec;
    return !*at || is_version(at + 1) ? xstrndup(spec, (size_t)(at - spec)) : NULL;
}

static char *pypi_name(const char *spec)
{
    size_t len = strspn(spec, ALPHANUMERIC "._-");
    if (!is_version(spec + len + (spec[len] == '@')))
        return NULL;

    char *name = xstrndup(spec, len);
    for (char *c = name; *c; c++)
        *c = *c == '_' || *c == '.' ? '-' : (char)tolower(*c);
    return name;
}

/* The value of the option at `*word`, written either way; `*word` is left at its last word. */
static const char *option(char ***word, const char *name)
{
    const char *rest = text_after(**word, name);
    if (rest && !*rest && (*word)[1])
        return *++*word;
    return rest && *rest == '=' ? rest + 1 : NULL;
}

/* Any option that is not listed may choose another source, or add other code. */
static struct provenance of_runner(char **word, bool npm)
{
    const char *from = NULL;

    for (; *word && **word == '-'; word++) {
        if (ONE_OF(*word, "-y", "--yes", "-q", "--quiet", "--silent", "--offline",
                   "--prefer-offline", "--") ||
            (!npm && (option(&word, "--python") || option(&word, "-p"))))
            continue;
        if (from)
            return (struct provenance){ 0 };
        from = npm ? option(&word, "--package") ?: option(&word, "-p") : option(&word, "--from");
        if (!from)
            return (struct provenance){ 0 };
    }
    char *name = !*word ? NULL : npm ? npm_name(from ?: *word) : pypi_name(from ?: *word);
    return (struct provenance){ .npm = npm ? name : NULL,
                                .pypi = npm ? NULL : name,
                                .program = name && from ? xstrdup(*word) : NULL };
}

static struct provenance of_path(const char *path)
{
    const char *package = NULL;

    for (const char *at = path; (at = strstr(at, MODULES)); at++)
        if (at == path || at[-1] == '/')
            package = at + strlen(MODULES);
    if (!package || text_after(package, ".bin/"))
        return (struct provenance){ .program = xstrdup(path_name(path)) };
    if (strstr(package, "/../"))
        return (struct provenance){ 0 };

    const char *end = strchrnul(package, '/');
    if (*package == '@' && *end)
        end = strchrnul(end + 1, '/');
    return (struct provenance){ .npm = xstrndup(package, (size_t)(end - package)) };
}

struct provenance provenance_of(const struct strings *command)
{
    char **word = command->items;
    const char *program = path_name(word[0]);

    if (command->count == 1)
        return of_path(word[0]);
    if (ONE_OF(program, "npx", "uvx"))
        return of_runner(word + 1, text_is(program, "npx"));
    if (text_is(program, "npm") && ONE_OF(word[1], "exec", "x"))
        return of_runner(word + 2, true);
    if (text_is(program, "uv") && text_is(word[1], "tool") && word[2] && text_is(word[2], "run"))
        return of_runner(word + 3, false);
    if (fnmatch("python*", program, 0) == 0 && text_is(word[1], "-m") && word[2])
        return (struct provenance){ .pypi = pypi_name(word[2]) };
    return of_path(word[ONE_OF(program, "node", "nodejs", "bun") ? 1 : 0]);
}

void provenance_done(struct provenance *p)
{
    free(p->npm);
    free(p->pypi);
    free(p->program);
}
