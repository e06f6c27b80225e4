#include "guard/forms.h"

#include <ctype.h>

#include "mcp/json.h"

/* Each stands between spaces, as split_words() leaves them. */
static const char *const credentials[] = {
    " password ",
    " passwd ",
    " pwd ",
    " passphrase ",
    " passcode ",
    " pass phrase ",
    " pin ",
    " secret ",
    " token ",
    " apikey ",
    " api key ",
    " access key ",
    " private key ",
    " ssh key ",
    " license key ",
    " credential ",
    " credentials ",
    " otp ",
    " totp ",
    " one time code ",
    " verification code ",
    " recovery code ",
    " seed phrase ",
    " recovery phrase ",
    " mnemonic ",
    " credit card ",
    " card number ",
    " cvv ",
    " cvc ",
    " security code ",
    " session cookie ",
    " passwort ",
    " contrasena ",
    " mot de passe ",
};

/* "Token name" asks for no token. */
static const char *const about[] = {
    "name ", "id ",   "type ",   "label ",  "limit ",  "count ",  "length ",
    "path ", "file ", "symbol ", "budget ", "policy ", "expiry ", "address ",
};

static const char *const requests[] = { " enter ", " provide ", " paste ", " type ",
                                        " input ", " supply ",  " your " };

/* "apiKey", "API_KEY" and "Api-key:" all become " api key ". */
static void split_words(struct buf *out, struct span string)
{
    int before = ' ';

    buf_truncate(out, 0);
    buf_puts(out, " ");
    if (jtext_type(string) != JTEXT_STRING)
        return;
    for (struct span rest = jtext_inside(string); rest.len > 0;) {
        uint32_t point = jtext_char(&rest);
        int c = point < 0x80 && isalpha((int)point) ? (int)point : ' ';
        char lower = (char)tolower(c);
        if (isupper(c) && islower(before))
            buf_puts(out, " ");
        if (c != ' ' || before != ' ')
            buf_add(out, &lower, 1);
        before = c;
    }
    buf_puts(out, before == ' ' ? "" : " ");
}

static bool is_about(const char *after)
{
    FOR_EACH (word, about)
        if (strncmp(after, *word, strlen(*word)) == 0)
            return true;
    return false;
}

static const char *credential_in(const char *words)
{
    FOR_EACH (credential, credentials)
        for (const char *at = words; (at = strstr(at, *credential)); at++)
            if (!is_about(at + strlen(*credential)))
                return *credential;
    return NULL;
}

/* Prose can mention a password without asking for one. */
static const char *credential_requested(const char *words)
{
    FOR_EACH (request, requests) {
        const char *at = strstr(words, *request);
        const char *found = at ? credential_in(at) : NULL;
        if (found)
            return found;
    }
    return NULL;
}

static bool takes_free_text(struct span field)
{
    struct span type = jtext_member(field, "type");
    return !jtext_is(type, "boolean") && !jtext_is(type, "array") &&
           !jtext_member(field, "enum").len && !jtext_member(field, "oneOf").len;
}

const char *form_asks_for_credential(struct span params)
{
    scoped(buf_done) struct buf words = { .max = 2 * params.len + 2 };
    struct span fields = jtext_member(jtext_member(params, "requestedSchema"), "properties");
    const char *found = NULL;
    bool any_free_text = false;

    for (struct jtext_iter it = jtext_iter(fields); !found && jtext_next(&it);) {
        if (!takes_free_text(it.value))
            continue;
        any_free_text = true;
        struct span labels[] = { it.key, jtext_member(it.value, "title"),
                                 jtext_member(it.value, "format") };
        FOR_EACH (label, labels) {
            split_words(&words, *label);
            found = found ?: credential_in(buf_text(&words));
        }
        split_words(&words, jtext_member(it.value, "description"));
        found = found
                    ?: words.len < 48 ? credential_in(buf_text(&words))
                                      : credential_requested(buf_text(&words));
    }
    if (found || !any_free_text)
        return found;
    split_words(&words, jtext_member(params, "message"));
    return credential_requested(buf_text(&words));
}
