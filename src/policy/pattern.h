/* Patterns from a config, matched against peers' text with bounded work. */
#pragma once
#include "base/buf.h"
#include "base/error.h"

enum pattern_kind {
    PATTERN_REGEX,    /* PCRE2; matches the whole text */
    PATTERN_EQUALS,   /* literal, in any case */
    PATTERN_CONTAINS, /* likewise */
};

#define PATTERN_MAX_BYTES (64 * KIB) /* of the text that a PATTERN_REGEX is tried on */

struct pattern;

int pattern_new(enum pattern_kind kind, const char *source, struct pattern **ret_pattern,
                struct error *err);
struct pattern *pattern_free(struct pattern *pattern);
const char *pattern_source(const struct pattern *pattern);

/* 1 or 0; -E2BIG if that cannot be decided within the bounds, or `text` is not UTF-8. */
int pattern_match(const struct pattern *pattern, struct span text);
