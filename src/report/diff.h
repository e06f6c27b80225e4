/* The difference between two texts, by lines. */
#pragma once
#include "base/buf.h"

/* Each line starts with `indent`, then "- ", "+ " or two spaces; "..." stands for lines that are
 * the same. Both texts are empty or end in a newline. No changed line is ever left out. */
void diff_write(struct buf *out, const char *indent, const char *before, const char *after);
