/* The policy: what flags, config files and tiers come to. Immutable once loaded. */
#pragma once
#include "base/alloc.h"
#include "policy/net.h"

enum egress_ceiling {
    EGRESS_HTTP_READ, /* named hosts; GET, HEAD and OPTIONS */
    EGRESS_NAMED,     /* named hosts, any TCP */
    EGRESS_ANY,       /* also `*` and `direct` */
};

/* Sets of syscalls that a tier can add to the base set. */
enum syscall_set {
    SYSCALLS_PROGRAMS = 1 << 0,   /* new programs after the first reply */
    SYSCALLS_NAMESPACES = 1 << 1, /* nested user, pid and net namespaces; chroot */
};

struct tier {
    unsigned level;
    char *name;
    bool write_tools, approve_calls;
    bool write_files, devices; /* `devices` covers host sockets too */
    enum egress_ceiling egress;
    unsigned syscall_sets;
    struct strings denied_syscalls;   /* names that an admin takes away from the sets */
    uint64_t memory_bytes, processes; /* defaults for a server's limits */
    char *override;                   /* the admin's file; NULL for a built-in tier */
};

struct path_rule {
    char *path; /* absolute; symlinks and ".." are resolved when the cell is planned */
    struct origin at;
};

struct path_rules {
    struct path_rule *items;
    size_t count;
};

struct env_rule {
    char *name;
    char *value; /* NULL: the supervisor's own value, if it has one */
    struct origin at;
};

enum access {
    ACCESS_UNSET,
    ACCESS_READ,
    ACCESS_WRITE,
};

struct tool_rule {
    char *name;
    bool deny;
    enum access access;
    struct origin at;
};

struct limits {
    uint64_t memory_bytes, processes;
    bool memory_chosen, processes_chosen; /* set by the user, not by the tier */
    size_t message_bytes, depth, pending;
    struct origin memory_at, processes_at, message_at, depth_at, pending_at;
};

struct server_policy {
    char *name; /* NULL: named after what it launches */
    struct strings command;
    char *cwd;  /* absolute, or NULL */
    char *base; /* the folder that relative paths in `command` start from */
    char *user; /* NULL: the caller */
    const struct tier *tier;
    struct path_rules read, write, hide;
    LIST_OF(struct net_rule) network;
    bool direct;
    bool require_ebpf;
    LIST_OF(struct env_rule) env;
    LIST_OF(struct tool_rule) tools;
    struct limits limits;
    struct origin at;
    struct origin tier_at, cwd_at, user_at, direct_at, require_at;
};

/* When the chain starts a new file, and which old files go. Zero keeps everything. */
struct retention {
    uint64_t rotate_bytes, keep_bytes;
    unsigned keep_days;
    struct origin at;
};

struct policy {
    LIST_OF(struct server_policy) servers;
    struct retention retention;
    struct strings files;           /* absolute paths of the config files that were read */
    struct strings warnings;        /* whole sentences */
    struct policy_storage *storage; /* what tiers and origins point into */
};

struct policy *policy_free(struct policy *policy);
DEFINE_CLEANUP(struct policy, policy_free)

const struct tool_rule *policy_tool(const struct server_policy *server, const char *name);
