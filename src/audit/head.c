#include "audit/head.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"

#define MAGIC_NAME "toolcell-head "
#define MAGIC MAGIC_NAME "1\n"
#define WRITER_BYTE 0
#define READ_TRIES 20
#define LOCK_SPINS 16

/* Within one sector, so neither a signal nor a power cut leaves half of a write. */
_Static_assert(sizeof(struct head) == 240, "the head is a stored format");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the head is a stored format");

/* Against accidents only. */
static uint64_t checksum(const struct head *head)
{
    uint64_t sum = 0;
    for (size_t at = 0; at < offsetof(struct head, check); at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, (const char *)head + at, sizeof(word));
        sum = (sum ^ word) * 0x9e3779b97f4a7c15;
        sum ^= sum >> 32;
    }
    return sum;
}

void head_init(struct head *head)
{
    *head = (struct head){ .file = 1, .file_begun_s = time(NULL) };
    memcpy(head->magic, MAGIC, sizeof(head->magic));
    memset(head->tip.hash, '0', HASH_HEX_LEN);
    head->saved = head->tip;
}

int head_read(int fd, struct head *ret_head)
{
    /* A read is not atomic with respect to a write, so a reader may have to look again. */
    for (int tries = 0; tries < READ_TRIES; tries++) {
        struct head head = { .file = 0 };
        ssize_t n = pread(fd, &head, sizeof(head), 0);
        if (n <= 0)
            return n < 0 ? negative_errno() : -ENODATA;
        if (memcmp(head.magic, MAGIC, sizeof(head.magic)) != 0)
            return memcmp(head.magic, MAGIC_NAME, strlen(MAGIC_NAME)) ? -EBADMSG : -EPROTONOSUPPORT;
        if (n == sizeof(head) && head.check == checksum(&head)) {
            *ret_head = head;
            return 0;
        }
        usleep(1000);
    }
    return -EBADMSG;
}

/* A mapping would save the call, but would answer a full disk with SIGBUS. */
int head_write(int fd, struct head *head)
{
    head->check = checksum(head);
    ssize_t n = pwrite(fd, head, sizeof(*head), 0);
    return n < 0 ? negative_errno() : n == sizeof(*head) ? 0 : -ENOSPC;
}

void head_this_boot(char ret_boot[BOOT_ID_LEN])
{
    scoped(close_fdp) int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, ret_boot, BOOT_ID_LEN) != BOOT_ID_LEN)
        memset(ret_boot, 0, BOOT_ID_LEN);
}

bool head_is_of_earlier_boot(const struct head *head, const char boot[BOOT_ID_LEN])
{
    return head->boot[0] && boot[0] && memcmp(head->boot, boot, BOOT_ID_LEN) != 0;
}

static struct flock byte_lock(short type, uint64_t byte)
{
    return (struct flock){ .l_type = type, .l_start = (off_t)byte, .l_len = 1 };
}

static int set_lock(int fd, short type, uint64_t byte)
{
    struct flock lock = byte_lock(type, byte);
    return fcntl(fd, F_OFD_SETLK, &lock) < 0 ? negative_errno() : 0;
}

/* The kernel's own wait has no time-out, and the holder may have been stopped. */
int head_lock(int fd, unsigned timeout_ms)
{
    uint64_t deadline_ns = 0;

    for (unsigned tries = 0;; tries++) {
        int r = set_lock(fd, F_WRLCK, WRITER_BYTE);
        if (r != -EAGAIN && r != -EACCES)
            return r;
        if (tries == 0)
            deadline_ns = clock_now_ns() + (uint64_t)timeout_ms * 1000000;
        if (tries < LOCK_SPINS)
            continue;
        if (clock_now_ns() >= deadline_ns)
            return -ETIMEDOUT;
        usleep(LESSER(tries, 1000));
    }
}

void head_unlock(int fd)
{
    set_lock(fd, F_UNLCK, WRITER_BYTE);
}

int head_hold_run(int fd, uint64_t start_seq)
{
    return set_lock(fd, F_RDLCK, start_seq);
}

void head_release_run(int fd, uint64_t start_seq)
{
    set_lock(fd, F_UNLCK, start_seq);
}

bool head_run_is_alive(int fd, uint64_t start_seq)
{
    struct flock lock = byte_lock(F_WRLCK, start_seq);
    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}
