#include "mcp/compose.h"

#include "base/text.h"

static void add_after(struct buf *out, const char *prefix, struct span value)
{
    if (value.len > 0) {
        buf_puts(out, prefix);
        buf_add(out, value.data, value.len);
    }
}

static void open_envelope(struct buf *out, struct span id)
{
    buf_puts(out, "{\"jsonrpc\":\"2.0\"");
    add_after(out, ",\"id\":", id);
}

void compose_failure(struct buf *out, struct span id, enum rpc_code code, const char *text)
{
    open_envelope(out, id);
    if (code == RPC_TOOL_ERROR) {
        /* The modern era requires resultType, and legacy results are open to other members. */
        buf_puts(out, ",\"result\":{\"resultType\":\"complete\",\"isError\":true,"
                      "\"content\":[{\"type\":\"text\",\"text\":");
        text_json(out, text, strlen(text));
        buf_puts(out, "}]}}");
    } else {
        buf_printf(out, ",\"error\":{\"code\":%d,\"message\":", code);
        text_json(out, text, strlen(text));
        buf_puts(out, "}}");
    }
}

void compose_meta(struct buf *out, const struct message *request)
{
    if (request->version.len == 0)
        return;
    add_after(out, "\"_meta\":{\"" META_VERSION "\":", request->version);
    add_after(out, ",\"" META_CAPABILITIES "\":", request->capabilities);
    add_after(out, ",\"" META_CLIENT "\":", request->client);
    buf_puts(out, "}");
}

void compose_tools_list(struct buf *out, struct span id, struct span meta, struct span cursor)
{
    open_envelope(out, id);
    buf_puts(out, ",\"method\":\"tools/list\",\"params\":{");
    buf_add(out, meta.data, meta.len);
    add_after(out, meta.len ? ",\"cursor\":" : "\"cursor\":", cursor);
    buf_puts(out, "}}");
}

void compose_splice(struct buf *out, struct span text, struct span part, struct span with)
{
    size_t before = (size_t)(part.data - text.data);

    buf_add(out, text.data, before);
    buf_add(out, with.data, with.len);
    buf_add(out, part.data + part.len, text.len - before - part.len);
}
