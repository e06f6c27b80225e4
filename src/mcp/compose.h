/* The messages that toolcell makes itself, each valid in both eras, without a line end. */
#pragma once
#include "mcp/message.h"

enum rpc_code {
    RPC_TOOL_ERROR = 0, /* no error at all, but a tool's result with isError, which a model sees */
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
};

/* An absent `id` is left out: the schema does not allow null. */
void compose_failure(struct buf *out, struct span id, enum rpc_code code, const char *text);

/* The part of a request's `params` that tells its era and its client; nothing for a legacy one. */
void compose_meta(struct buf *out, const struct message *request);

/* `meta` comes from compose_meta(). `cursor` is a JSON value, or absent. */
void compose_tools_list(struct buf *out, struct span id, struct span meta, struct span cursor);

/* `text`, with `part` of it replaced. */
void compose_splice(struct buf *out, struct span text, struct span part, struct span with);
