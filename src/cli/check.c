/* `toolcell check`: the effective policy, with the origin of each rule. */
#include <inttypes.h>
#include <stdio.h>

#include "base/path.h"
#include "base/size.h"
#include "base/text.h"
#include "cell/landlock.h"
#include "cli/commands.h"
#include "cli/options.h"

static char *escaped(const char *text)
{
    return text_escaped(text, strlen(text));
}

/* Rules that nobody wrote have no origin. */
static printf_like(3, 4) void row(const char *label, struct origin at, const char *fmt, ...)
{
    va_list ap;
    va_start(ap, fmt);
    scoped(freep) char *text = xvasprintf(fmt, ap);
    va_end(ap);
    scoped(freep) char *value = escaped(text), *origin = escaped(at.text ?: "default");
    printf("  %-9s %-44s  # %s\n", label, value, origin);
}

static void size_row(const char *label, struct origin at, uint64_t bytes)
{
    char size[SIZE_TEXT_SIZE];
    size_format(bytes, size);
    row(label, at, "%s", size);
}

static void print_command(const struct strings *command)
{
    scoped(buf_done) struct buf line = { .max = SIZE_MAX / 2 };

    FOR_EACH_IN (word, command) {
        buf_puts(&line, " ");
        if (!**word || strpbrk(*word, " \"'\\"))
            text_json(&line, *word, strlen(*word));
        else
            text_escape(&line, *word, strlen(*word));
    }
    printf("  %-9s%s\n", "command", buf_text(&line));
}

static void print_paths(const char *label, const struct path_rules *rules)
{
    FOR_EACH_IN (rule, rules) {
        scoped(route_done) struct route route = { 0 };
        bool leads_on = path_route(rule->path, &route) == 0 && !text_is(route.end, rule->path);
        row(label, rule->at, "%s%s%s%s", rule->path, leads_on ? " -> " : "",
            leads_on ? route.end : "", route.missing ? " (missing)" : "");
    }
}

static void print_grants(const struct server_policy *server)
{
    const struct origin by_default = { 0 };

    if (server->read.count + server->write.count == 0)
        row("files", by_default, "only its own");
    print_paths("read", &server->read);
    print_paths("write", &server->write);
    print_paths("hide", &server->hide);

    if (server->network.count == 0)
        row("network", by_default, "none");
    FOR_EACH_IN (rule, &server->network)
        row("network", rule->at, "%s%s", rule->text, rule->private ? " (private)" : "");
    FOR_EACH_IN (rule, &server->callback) {
        if (rule->port)
            row("callback", rule->at, "port %u, from the host's loopback", rule->port);
        else
            row("callback", rule->at, "any port, from the host's loopback");
    }
    if (server->direct)
        row("direct", server->direct_at, "no broker; eBPF alone enforces");

    FOR_EACH_IN (variable, &server->env)
        row("env", variable->at, "%s (%s)", variable->name,
            variable->value          ? "set here"
            : getenv(variable->name) ? "passed on"
                                     : "passed on, but not set now");
    FOR_EACH_IN (tool, &server->tools)
        row("tool", tool->at, "%s: %s", tool->name,
            tool->deny                     ? "deny"
            : tool->access == ACCESS_READ  ? "read access"
            : tool->access == ACCESS_WRITE ? "write access"
                                           : "allow");
}

static void print_tier(const struct server_policy *server)
{
    const struct tier *tier = server->tier;
    const struct origin admin = { tier->override };

    row("tier", server->tier_at, "%u (%s)%s%s", tier->level, tier->name,
        tier->override ? ", overridden by " : "", tier->override ?: "");
    FOR_EACH_IN (name, &tier->denied_syscalls)
        row("syscall", admin, "%s: deny", *name);
}

static void print_limits(const struct server_policy *server)
{
    const struct limits *limits = &server->limits;
    const struct origin admin = { server->tier->override };

    size_row("memory", limits->memory_chosen ? limits->memory_at : admin, limits->memory_bytes);
    row("processes", limits->processes_chosen ? limits->processes_at : admin, "%" PRIu64,
        limits->processes);
    size_row("message", limits->message_at, limits->message_bytes);
    row("depth", limits->depth_at, "%zu", limits->depth);
    row("pending", limits->pending_at, "%zu", limits->pending);
}

static void print_server(const struct server_policy *server)
{
    printf("server %s\n", server->name ?: "(named after its command)");
    print_command(&server->command);
    if (server->cwd)
        row("cwd", server->cwd_at, "%s", server->cwd);
    if (server->user)
        row("user", server->user_at, "%s", server->user);
    if (server->require_ebpf)
        row("require", server->require_at, "ebpf");
    if (server->profile)
        row("profile", server->profile_at, "%s%s", server->profile,
            server->profile_at.text ? "" : " (matched, so it grants nothing)");
    print_tier(server);
    print_grants(server);
    print_limits(server);
    putchar('\n');
}

static void print_log(const struct retention *retention)
{
    puts("log");
    size_row("rotate", retention->at, retention->rotate_bytes);
    size_row("keep", retention->at, retention->keep_bytes);
    if (retention->keep_days)
        row("keep_days", retention->at, "%u", retention->keep_days);
}

/* Cells that may nest namespaces are the ones that get socket(AF_UNIX), since browsers need both.
 */
static void warn_of_sockets(const struct server_policy *server)
{
    int abi = landlock_abi();

    if (server->direct && abi < LANDLOCK_ABI_SCOPES) /* then the cell gets none at all */
        return;
    if ((server->tier->syscall_sets & SYSCALLS_NAMESPACES) &&
        server->read.count + server->write.count > 0 && abi < LANDLOCK_ABI_SOCKETS)
        say("warning: %s: at tier %u the server can connect to sockets inside its grants, since "
            "this kernel has Landlock ABI %d, not %d; hide them, or use a lower tier",
            server->tier_at.text ?: server->tier->override, server->tier->level, abi,
            LANDLOCK_ABI_SOCKETS);
}

int cmd_check(int argc, char **argv)
{
    int status = EXIT_FINE;
    scoped(policy_freep) struct policy *policy = options_load(argc, argv, USE_CHECK, &status);
    if (!policy)
        return status;

    FOR_EACH_IN (server, &policy->servers)
        print_server(server);
    print_log(&policy->retention);
    if (fflush(stdout) != 0) {
        say("cannot write the policy: %s", strerror(errno));
        return EXIT_USAGE;
    }
    FOR_EACH_IN (server, &policy->servers)
        warn_of_sockets(server);
    return EXIT_FINE;
}
