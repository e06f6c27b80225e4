#include "helper/adopt.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"

/* True until the process is reaped; only then can its number be used again. */
static bool holds_its_pid(int pidfd)
{
    return syscall(SYS_pidfd_send_signal, pidfd, 0, NULL, 0) == 0;
}

static pid_t pid_of(int pidfd)
{
    scoped(buf_done) struct buf info = { .max = 4 * KIB };
    scoped(freep) char *path = xasprintf("/proc/self/fdinfo/%d", pidfd);

    if (!holds_its_pid(pidfd) || file_read(AT_FDCWD, path, &info) < 0)
        return -1;
    const char *field = strstr(buf_text(&info), "\nPid:\t");
    return field ? (pid_t)strtol(field + strlen("\nPid:\t"), NULL, 10) : -1;
}

/* With no_new_privs nothing in the cell can become another user, so its events reveal nothing that
 * `uid` could not see anyway. The kernel escapes newlines in the one field that the process sets.
 */
static bool is_adoptable(pid_t pid, uid_t uid)
{
    scoped(buf_done) struct buf status = { .max = 1 * MIB };
    scoped(freep) char *path = xasprintf("/proc/%d/status", pid);
    scoped(freep) char *uids = xasprintf("\nUid:\t%u\t%u\t%u\t%u\n", uid, uid, uid, uid);

    return file_read(AT_FDCWD, path, &status) == 0 && strstr(buf_text(&status), uids) &&
           strstr(buf_text(&status), "\nNoNewPrivs:\t1\n") &&
           strstr(buf_text(&status), "\nThreads:\t1\n");
}

static int enclose(struct adopted *cell, struct cgroup_paths *paths, pid_t pid, int pidfd,
                   const struct adopt_request *request, struct error *err)
{
    int r = cgroups_make(pid, paths, &cell->groups, err);
    if (r < 0)
        return r;
    int cgroup_fd = cell->groups.fd[HIERARCHY_UNIFIED];
    cell->holds = cgroups_limit(&cell->groups, request->memory_bytes, request->processes);

    r = programs_load(request->flags & ADOPT_DIRECT, &cell->programs, err);
    if (r < 0 || (r = programs_enforce(cell->programs, cgroup_fd, err)) < 0)
        return r;

    err->text[0] = '\0';
    if (programs_observe(cell->programs, cgroup_fd, !(request->flags & ADOPT_NO_SYSCALLS), err) ==
        0)
        cell->holds |= HOLDS_OBSERVATION;

    /* Cgroups take a number, not a pidfd. If the process holds its number before and after, that
     * number was its own throughout; if not, whoever was moved goes back unharmed. */
    if (!holds_its_pid(pidfd))
        return error_set(err, -ESRCH, "the process has ended");
    r = cgroups_enter(&cell->groups, pid, err);
    if (r == 0 && !holds_its_pid(pidfd))
        r = error_set(err, -ESRCH, "the process has ended");
    if (r < 0)
        cgroups_leave(&cell->groups, pid);
    return r;
}

int adopt(struct roster *roster, uid_t uid, int pidfd, const struct adopt_request *request,
          struct adopted *ret_cell, struct error *err)
{
    if (request->flags & ~(unsigned)(ADOPT_DIRECT | ADOPT_NO_SYSCALLS))
        return error_set(err, -EINVAL, "the request has unknown flags");

    pid_t pid = pid_of(pidfd);
    if (pid <= 0 || !is_adoptable(pid, uid))
        return error_set(err, -EPERM,
                         "only a process of the caller's own, with one thread and no_new_privs, "
                         "can become a cell");

    struct adopted cell = { .place = roster_claim(roster, uid, err) };
    if (cell.place < 0)
        return cell.place;
    int r = enclose(&cell, roster_paths(roster, cell.place), pid, pidfd, request, err);
    if (r < 0) {
        adopted_end(roster, &cell);
        return r;
    }
    *ret_cell = cell;
    return 0;
}

void adopted_end(struct roster *roster, struct adopted *cell)
{
    roster_release(roster, cell->place);
    cgroups_close(&cell->groups);
    cell->programs = programs_free(cell->programs);
}
