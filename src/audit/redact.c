#include "audit/redact.h"

#include "base/text.h"

void redact_text(struct buf *out, unused struct buf *scratch, struct span text)
{
    text_json(out, text.data, LESSER(text.len, 4 * KIB));
}

void redact_strings(struct buf *out, struct buf *scratch, char *const *strings, unused bool is_argv)
{
    size_t start = out->len;

    buf_puts(out, "[");
    for (size_t i = 0; strings[i] && out->len - start < 4 * KIB; i++) {
        buf_puts(out, i > 0 ? "," : "");
        redact_text(out, scratch, span_of(strings[i]));
    }
    buf_puts(out, "]");
}

void redact_json(struct buf *out, unused struct buf *scratch, unused struct span json)
{
    buf_puts(out, "\"[redacted]\"");
}
