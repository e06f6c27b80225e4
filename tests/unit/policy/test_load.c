#include <sys/stat.h>

#include "../base/scratch.h"
#include "policy/load.h"

/* A server's further keys start on line 4. */
#define SERVER "servers:\n s:\n  command: [true]\n  "

static struct policy *load(const char *path, const char *yaml, enum policy_use use,
                           struct error *err)
{
    scoped(policy_request_done) struct policy_request request = { .use = use, .tier_dir = "none" };
    struct policy *policy = NULL;

    put(path, yaml);
    strings_add(&request.files, path);
    *err = (struct error){ "" };
    int r = policy_load(&request, &policy, err);
    assert_int_equal(r == 0, policy != NULL);
    return policy;
}

static struct policy *loaded(const char *path, const char *yaml)
{
    struct error err;
    struct policy *policy = load(path, yaml, USE_EXEC, &err);
    assert_string_equal(err.text, "");
    return policy;
}

static void the_default_is_tier_2_with_no_grants(unused void **state)
{
    scoped(policy_freep) struct policy *policy = loaded("c", SERVER);
    const struct server_policy *s = policy->servers.items;

    assert_int_equal(s->tier->level, 2);
    assert_int_equal(s->read.count + s->write.count + s->network.count + s->env.count, 0);
    assert_int_equal(s->limits.memory_bytes, 4096 * MIB);
    assert_int_equal(s->limits.processes, 1024);
    assert_false(s->limits.memory_chosen || s->limits.processes_chosen || s->direct);
    assert_int_equal(s->limits.message_bytes, 64 * MIB);
    assert_int_equal(s->limits.depth, 128);
    assert_int_equal(s->limits.pending, 1024);
    assert_int_equal(policy->retention.rotate_bytes, 64 * MIB);
    assert_int_equal(policy->retention.keep_bytes, 1024 * MIB);
    assert_int_equal(policy->retention.keep_days, 0);
}

static void each_tier_adds_its_powers(unused void **state)
{
    for (unsigned level = 1; level <= 4; level++) {
        scoped(freep) char *yaml = xasprintf(SERVER "tier: %u", level);
        scoped(policy_freep) struct policy *policy = loaded("c", yaml);
        const struct tier *tier = policy->servers.items->tier;

        assert_int_equal(tier->write_tools, level >= 2);
        assert_int_equal(tier->write_files, level >= 2);
        assert_int_equal(tier->egress, LESSER(level - 1, EGRESS_ANY));
        assert_int_equal(tier->syscall_sets, (level >= 2 ? SYSCALLS_PROGRAMS : 0) |
                                                 (level >= 3 ? SYSCALLS_NAMESPACES : 0));
        assert_int_equal(tier->devices, level == 4);
        assert_int_equal(tier->approve_calls, level == 4);
        assert_int_equal(tier->memory_bytes, (level >= 3 ? 8192 : 4096) * MIB);
        assert_int_equal(tier->processes, level >= 3 ? 4096 : 1024);
    }
}

static void paths_start_at_the_file_or_at_home(unused void **state)
{
    assert_int_equal(path_make_dirs("etc/data", 0700), 0);
    scoped(policy_freep) struct policy *policy =
        loaded("etc/c", "servers:\n s:\n"
                        "  command: [./run, ~/x, ~, a~, null, '']\n"
                        "  read: ~\n  write: ./data//\n  hide: [~/.env]\n"
                        " t: {command: run, cwd: data}");
    const struct server_policy *s = policy->servers.items;

    assert_in_scratch(policy->files.items[0], "/etc/c");
    assert_in_scratch(s->base, "/etc");
    assert_in_scratch(s[1].base, "/etc/data");
    assert_in_scratch(s->read.items[0].path, "");
    assert_in_scratch(s->write.items[0].path, "/etc/data");
    assert_string_equal(s->write.items[0].at.text, "etc/c:5");
    assert_in_scratch(s->hide.items[0].path, "/.env");
    scoped(freep) char *command = xasprintf("./run|%s/x|%s|a~|null|", scratch, scratch);
    assert_made(strings_join(&s->command, "|"), command);
}

static void variables_keep_their_spelling_in_either_form(unused void **state)
{
    static const char *const forms[] = { SERVER "env: {A: 1.0, B: null, C: '', D: x=y, E: ~/f}",
                                         SERVER "env: [A=1.0, B, C=, D=x=y, E=~/f]" };
    FOR_EACH (yaml, forms) {
        scoped(policy_freep) struct policy *policy = loaded("c", *yaml);
        const struct env_rule *env = policy->servers.items->env.items;
        assert_string_equal(env[0].value, "1.0");
        assert_string_equal(env[1].name, "B");
        assert_null(env[1].value);
        assert_string_equal(env[2].value, "");
        assert_string_equal(env[3].value, "x=y");
        assert_in_scratch(env[4].value, "/f");
    }
}

static void tools_limits_and_retention_are_read(unused void **state)
{
    scoped(policy_freep) struct policy *policy =
        loaded("c", SERVER "tools: {a: deny, b: allow, c: {access: read}}\n"
                           "  limits: {memory: 512MiB, processes: 9, message: 1K, depth: 1024}\n"
                           "  network: {host: db.example.com, port: 5432, private: yes}\n"
                           "log: {rotate: 1MiB, keep: 2MiB, keep_days: 30}");
    const struct server_policy *s = policy->servers.items;

    assert_true(policy_tool(s, "a")->deny && !policy_tool(s, "b")->deny);
    assert_int_equal(policy_tool(s, "c")->access, ACCESS_READ);
    assert_null(policy_tool(s, "d"));
    assert_true(s->limits.memory_chosen && s->limits.processes_chosen);
    assert_int_equal(s->limits.memory_bytes, 512 * MIB);
    assert_int_equal(s->limits.processes, 9);
    assert_int_equal(s->limits.message_bytes, KIB);
    assert_int_equal(s->limits.depth, 1024);
    assert_string_equal(s->network.items[0].text, "db.example.com:5432");
    assert_true(s->network.items[0].private);
    assert_int_equal(policy->retention.rotate_bytes, MIB);
    assert_int_equal(policy->retention.keep_bytes, 2 * MIB);
    assert_int_equal(policy->retention.keep_days, 30);
}

static void what_lies_just_inside_a_limit_loads(unused void **state)
{
    static const char *const rows[] = {
        SERVER "network: [8.0.0.0/8, '2001::/16', 224.0.0.0/4, 'fc00::/7']",
        SERVER "tier: 3\n  network: ['*', 'a.com:80', localhost, db, '*.internal', 10.0.0.0/8,\n"
               "    {host: b.com, private: true}]",
        SERVER "tier: 3\n  direct: true\n  network: ['localhost:1', 11.0.0.0/8, 10.0.0.0/8,\n"
               "    {host: 10.0.0.0/7, private: true}]",
        SERVER "tier: 3\n  network: [{host: 10.0.0.1, direct: true}]",
        SERVER "tier: 4\n  write: /dev/null",
        SERVER "read: /sys\n  scope: server\n  write:\n  tools:\n  limits:",
        SERVER "hide: ['[id]/.env', absent]",
        "x-base: &base {command: run}\nservers: {s: {<<: *base}}",
    };
    assert_int_equal(mkdir("[id]", 0700), 0);
    FOR_EACH (yaml, rows)
        policy_free(loaded("c", *yaml));
}

static void a_refusal_names_the_line_and_the_fix(unused void **state)
{
    static const char *const rows[][3] = {
        { "", "c:1:", "empty" },
        { "servers:", "c:", "no server" },
        { "future: 1\nversion: 2", "c:2:", "only format" },
        { "server: {}", "c:1:", "did you mean 'servers'" },
        { "servers: {.s: {}}", "c:1:", "no dot first" },
        { "servers: {s: {}}", "c:1:", "no program" },
        { "servers: {s: {command: node a.js}}", "c:1:", "[\"node\", \"a.js\"]" },
        { SERVER "wirte: .", "c:4:", "did you mean 'write'" },
        { SERVER "allow: a.com", "c:4:", "did you mean 'network'" },
        { SERVER "name: t", "c:4:", "named by its key" },
        { SERVER "tier: 5", "c:4:", "from 1 to 4" },
        { SERVER "limits: {memory: 512}", "c:4:", "such as 512MiB" },
        { SERVER "limits: {depth: 1025}", "c:4:", "1 to 1024" },
        { SERVER "tools: {a: no}", "c:4:", "'allow' or 'deny'" },
        { SERVER "tools: {'delete_*': deny}", "c:4:", "would match no tool" },
        { SERVER "read: absent", "c:4:", "mkdir" },
        { SERVER "cwd: c", "c:4:", "takes a folder" },
        { SERVER "hide: '*.pem'", "c:4:", "would hide nothing" },
        { SERVER "hide: $HOME/.ssh", "c:4:", "only ~" },
        { SERVER "read: /usr/..", "c:4:", "whole file system" },
        { SERVER "read: /proc/self/cwd", "c:4:", "no tier" },
        { SERVER "write: /sys/kernel", "c:4:", "no tier" },
        { SERVER "network: {host: 'a.com:1', port: 2}", "c:4:", "keep only one" },
        { SERVER "network: {port: 2}", "c:4:", "'host' is missing" },
        { SERVER "network: {host: '*', private: true}", "c:4:", "cannot be private" },

        { SERVER "write: .\n  tier: 1", "c:4:", "needs tier 2" },
        { SERVER "tools: {a: {access: write}}\n  tier: 1", "c:4:", "needs tier 2" },
        { SERVER "network: '*'\n  tier: 1", "c:4:", "needs tier 3" },
        { SERVER "network: 8.0.0.0/7", "c:4:", "needs tier 3" },
        { SERVER "network: '2000::/15'", "c:4:", "needs tier 3" },
        { SERVER "network: '::/64'", "c:4:", "needs tier 3" },
        { SERVER "direct: true", "c:4:", "needs tier 3" },
        { SERVER "read: /dev/null\n  tier: 3", "c:4:", "needs tier 4" },
        { SERVER "read: device", "c:4:", "needs tier 4" },

        { SERVER "direct: true\n  network: a.com", "c:5:", "'direct: true' at c:4" },
        { SERVER "direct: true\n  network: '*'", "c:5:", "'direct: true' at c:4" },
        { SERVER "direct: true\n  network: 10.0.0.0/7", "c:5:", "private: true" },
        { SERVER "direct: true\n  network: {host: '::1', direct: no}", "c:5:", "at c:4" },
        { SERVER "network: [{host: '::1', direct: true},\n    '::2']", "c:5:", "at c:4" },
        { SERVER "network: ['*.com',\n    '*']", "c:4:", "'*:443' at c:5" },

        { "version: 1\nother: 1\nagent: {}", "c:3:", "not enforced" },
        { SERVER "scope: call", "c:4:", "not enforced" },
        { SERVER "rate: 60/min", "c:4:", "not enforced" },
        { SERVER "consumes: [a]", "c:4:", "not enforced" },
        { SERVER "require: [ebpf, signed]", "c:4:", "not enforced" },
        { SERVER "network: [{host: a.com, methods: [GET]}]", "c:4:", "not enforced" },
        { SERVER "env: {A: {hosts: [a.com], secret: a}}", "c:4:", "not enforced" },
        { SERVER "tools: {a: {approve: true}}", "c:4:", "not enforced" },
        { SERVER "tier: 4", "c:4:", "not enforced" },
        { SERVER "network: a.com\n  tier: 1", "c:4:", "not enforced" },
        { SERVER "\n t: {command: run}", "c:5:", "one at a time" },
    };
    assert_int_equal(symlink("/dev/null", "device"), 0);
    FOR_EACH (row, rows) {
        struct error err;
        if (load("c", (*row)[0], USE_RUN, &err))
            fail_msg("loaded: %s", (*row)[0]);
        assert_contains(err.text, (*row)[2]);
        if (!text_after(err.text, (*row)[1]))
            fail_msg("\"%s\" is not at %s", err.text, (*row)[1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(the_default_is_tier_2_with_no_grants),
        scratch_test(each_tier_adds_its_powers),
        scratch_test(paths_start_at_the_file_or_at_home),
        scratch_test(variables_keep_their_spelling_in_either_form),
        scratch_test(tools_limits_and_retention_are_read),
        scratch_test(what_lies_just_inside_a_limit_loads),
        scratch_test(a_refusal_names_the_line_and_the_fix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
