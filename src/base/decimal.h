/* Numbers in JSON's notation, compared exactly whatever their length. */
#pragma once
#include "base/buf.h"

struct decimal {
    int sign;           /* -1, 0 or 1 */
    struct span digits; /* borrowed, from the first that is not 0; may hold the point */
    int64_t exponent;   /* the value is 0.DIGITS times ten to this; saturates near 10^17 */
};

int decimal_parse(struct span text, struct decimal *ret_number);
int decimal_compare(const struct decimal *a, const struct decimal *b); /* as strcmp() */
