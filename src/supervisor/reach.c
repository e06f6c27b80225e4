#include "supervisor/reach.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"

/* Every runtime tries these, and does without them. */
static bool is_routine(const char *path, bool writing)
{
    static const char *const folders[] = { "/sys", "/proc", "/dev", "/run/nscd", "/var/run/nscd" };
    FOR_EACH (folder, folders)
        if (!writing && path_within(path, *folder))
            return true;
    return strstr(path, "/__pycache__") || (!writing && text_ends(path, "/package.json"));
}

/* The server chose the path, so the look must not trigger an automount, which could carry the name
 * off the host, nor follow a link to one. */
static bool exists_on_host(const char *path)
{
    scoped(freep) char *copy = xstrdup(path);
    scoped(close_fdp) int at = open("/", O_PATH | O_CLOEXEC);
    struct statfs fs;
    struct stat st;

    for (char *rest = copy + 1, *name; (name = strsep(&rest, "/")) && *name;) {
        int next = openat(at, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (next < 0)
            return errno == EACCES;
        close(at);
        at = next;
        if (fstat(at, &st) < 0 || S_ISLNK(st.st_mode) || fstatfs(at, &fs) < 0 ||
            fs.f_type == AUTOFS_SUPER_MAGIC)
            break;
    }
    return true;
}

static bool is_hidden(const struct plan *plan, const char *path)
{
    FOR_EACH_IN (hidden, &plan->hidden)
        if (path_within(path, *hidden))
            return true;
    return false;
}

struct refusal reach_judge(const struct plan *plan, const char *path, bool writing, int error)
{
    const struct mount_entry *m = plan_mount_of(plan, path);
    scoped(freep) char *folder = path_parent(path);
    bool shown = mount_is_hosts(m) || (m && m->kind == MOUNT_WRITE);

    if (is_routine(path, writing))
        return (struct refusal){ 0 };
    if ((error == EACCES || error == EROFS || error == EBUSY) && is_hidden(plan, path))
        return (struct refusal){ "hide", NULL };
    if (error == EROFS || error == EBUSY) {
        if (mount_is_write_grant(m))
            return (struct refusal){ "protected", NULL };
        return (struct refusal){ shown ? "read-only" : "no-grant",
                                 xasprintf("--write %s", folder) };
    }

    /* Without namespaces, Landlock is what refuses. */
    if (shown || (error != ENOENT && error != EACCES) || !exists_on_host(writing ? folder : path))
        return (struct refusal){ 0 };
    return (struct refusal){ "no-grant", writing ? xasprintf("--write %s", folder)
                                                 : xasprintf("--read %s", path) };
}
