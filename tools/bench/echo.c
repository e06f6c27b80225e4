/* An MCP server that costs almost nothing, so that what is timed is what wraps it.
 * It understands only what driver.c writes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define LARGE_BYTES (1 << 20)
#define SMALL_BYTES 120

static const char hello[] = "\"protocolVersion\":\"2025-11-25\",\"capabilities\":{\"tools\":{}},"
                            "\"serverInfo\":{\"name\":\"echo\",\"version\":\"1\"}";
static const char tools[] = "\"tools\":[{\"name\":\"small\",\"inputSchema\":{\"type\":\"object\"}},"
                            "{\"name\":\"large\",\"inputSchema\":{\"type\":\"object\"}}]";
static const char content[] = "\"content\":[{\"type\":\"text\",\"text\":\"";

static char text[LARGE_BYTES];

static void answer(long id, const char *head, size_t text_bytes, const char *tail)
{
    char start[512];
    int n =
        snprintf(start, sizeof(start), "{\"jsonrpc\":\"2.0\",\"id\":%ld,\"result\":{%s", id, head);
    struct iovec parts[] = { { start, (size_t)n },
                             { text, text_bytes },
                             { (char *)tail, strlen(tail) } };

    if (writev(STDOUT_FILENO, parts, 3) < 0)
        exit(1);
}

/* Like source code, it has an escaped newline every 64 bytes. Filled late, to keep starts quick. */
static void fill_text(size_t bytes)
{
    static size_t filled;

    for (; filled < bytes; filled++)
        text[filled] = filled % 64 == 62 ? '\\' : 'n';
}

int main(void)
{
    char line[1024];

    while (fgets(line, sizeof(line), stdin)) {
        const char *member = strstr(line, "\"id\":");
        if (!member)
            continue;

        long id = strtol(member + strlen("\"id\":"), NULL, 10);
        if (strstr(line, "\"tools/call\"")) {
            size_t bytes = strstr(line, "\"large\"") ? LARGE_BYTES : SMALL_BYTES;

            fill_text(bytes);
            answer(id, content, bytes, "\"}]}}\n");
        } else {
            answer(id, strstr(line, "\"tools/list\"") ? tools : hello, 0, "}}\n");
        }
    }
    return 0;
}
