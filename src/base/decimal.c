#include "base/decimal.h"

#include <errno.h>

#define EXPONENT_CAP INT64_C(100000000000000000)

static bool take(struct span *rest, char c)
{
    if (rest->len == 0 || *rest->data != c)
        return false;
    *rest = (struct span){ rest->data + 1, rest->len - 1 };
    return true;
}

static struct span take_digits(struct span *rest)
{
    struct span digits = { rest->data, 0 };
    while (digits.len < rest->len && rest->data[digits.len] >= '0' && rest->data[digits.len] <= '9')
        digits.len++;
    *rest = (struct span){ rest->data + digits.len, rest->len - digits.len };
    return digits;
}

static bool take_exponent(struct span *rest, int64_t *ret_exponent)
{
    bool negative = !take(rest, '+') && take(rest, '-');
    struct span digits = take_digits(rest);
    int64_t value = 0;

    for (size_t i = 0; i < digits.len; i++)
        value = LESSER(value * 10 + (digits.data[i] - '0'), EXPONENT_CAP);
    *ret_exponent = negative ? -value : value;
    return digits.len > 0;
}

int decimal_parse(struct span text, struct decimal *ret_number)
{
    if (text.len == 0)
        return -EINVAL;
    struct decimal n = { .sign = take(&text, '-') ? -1 : 1 };
    struct span whole = take_digits(&text);

    if (whole.len == 0 || (whole.len > 1 && *whole.data == '0') ||
        (take(&text, '.') && take_digits(&text).len == 0))
        return -EINVAL;
    n.digits = (struct span){ whole.data, (size_t)(text.data - whole.data) };
    if (((take(&text, 'e') || take(&text, 'E')) && !take_exponent(&text, &n.exponent)) ||
        text.len > 0)
        return -EINVAL;

    n.exponent += (int64_t)whole.len;
    for (; take(&n.digits, '0'); n.exponent--)
        take(&n.digits, '.');
    if (n.digits.len == 0)
        n.sign = 0;
    *ret_number = n;
    return 0;
}

static int next_digit(struct span *rest)
{
    take(rest, '.');
    int digit = rest->len > 0 ? *rest->data : '0';
    take(rest, (char)digit);
    return digit;
}

int decimal_compare(const struct decimal *a, const struct decimal *b)
{
    if (a->sign != b->sign || a->sign == 0)
        return a->sign - b->sign;
    if (a->exponent != b->exponent)
        return a->exponent > b->exponent ? a->sign : -a->sign;
    for (struct span x = a->digits, y = b->digits; x.len > 0 || y.len > 0;) {
        int difference = next_digit(&x) - next_digit(&y);
        if (difference != 0)
            return difference * a->sign;
    }
    return 0;
}
