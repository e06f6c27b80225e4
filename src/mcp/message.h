/* What a line of MCP is, in either era. No I/O, no policy. */
#pragma once
#include "mcp/json.h"

enum side {
    SIDE_CLIENT,
    SIDE_SERVER,
};

static inline enum side side_other(enum side side)
{
    return side == SIDE_CLIENT ? SIDE_SERVER : SIDE_CLIENT;
}

static inline const char *side_name(enum side side)
{
    return side == SIDE_CLIENT ? "client" : "server";
}

enum message_kind {
    MESSAGE_NOISE, /* does not even try to be a message */
    MESSAGE_REQUEST,
    MESSAGE_NOTIFICATION,
    MESSAGE_RESPONSE,
    MESSAGE_BATCH, /* read each element of `text` in turn */
};

/* The methods that toolcell acts on. */
enum method {
    METHOD_OTHER,
    METHOD_TOOLS_CALL,
    METHOD_RESOURCES_READ,
    METHOD_PROMPTS_GET,
    METHOD_TOOLS_LIST,
    METHOD_LISTEN,
    METHOD_CANCELLED,
    METHOD_TOOLS_CHANGED,
};

const char *method_name(enum method method);

/* Whether it makes the server act, and so is recorded. */
static inline bool method_is_call(enum method m)
{
    return m == METHOD_TOOLS_CALL || m == METHOD_RESOURCES_READ || m == METHOD_PROMPTS_GET;
}

enum flaw {
    FLAW_NONE,
    FLAW_SIZE,
    FLAW_DEPTH,
    FLAW_BATCH, /* too many elements */
    FLAW_SYNTAX,
    FLAW_ENCODING,
    FLAW_KEY,    /* `flaw_text` is the key; see mcp/keys.h */
    FLAW_SHAPE,  /* `flaw_text` says what is wrong */
    FLAW_PARAMS, /* likewise */
};

#define META_VERSION "io.modelcontextprotocol/protocolVersion"
#define META_CAPABILITIES "io.modelcontextprotocol/clientCapabilities"
#define META_CLIENT "io.modelcontextprotocol/clientInfo"

/* Spans are JSON values within the line. With a flaw, only `kind` and `id` can be relied on. */
struct message {
    enum side from;
    enum message_kind kind;
    enum method method;
    struct span text;
    struct span id; /* a string or a number, or absent */

    struct span subject; /* of a call: the tool, prompt or URI. Decodes to a C string */
    struct span arguments, cancelled_id;
    struct span version, capabilities, client; /* from `_meta`; a version means the modern era */

    struct span result, error; /* a response has one of them */
    struct span is_error, result_type;

    enum flaw flaw;
    struct span flaw_text;
};

/* Line breaks between tokens become spaces, since some readers would split the line there. */
void message_read(enum side from, char *line, size_t len, size_t max_depth, struct message *ret);

/* The members that decide what an object is trying to be. */
struct message_marks {
    bool version, id, method;
    bool answer, answer_object; /* `result` or `error`; and whether it is an object */
};

enum message_kind message_kind(enum side from, const struct message_marks *marks);

#define MESSAGE_MAX_ID 256 /* bytes, unescaped */

/* An id by type and value: "\u0061" is "a", 1.0 is 1, and "1" is not. */
struct id_key {
    size_t len;
    char bytes[1 + MESSAGE_MAX_ID];
};

/* False for what is no id: a fraction, another type, or something too long. */
bool message_id_key(struct span id, struct id_key *ret_key);
