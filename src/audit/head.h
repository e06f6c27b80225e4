/* The head: a small file beside the records that says where the chain ends. Its bytes also carry
 * the locks, which the kernel drops with their holder: byte 0 is held by whoever is writing, and
 * byte N by the run whose `start` record is number N. */
#pragma once
#include "base/hash.h"

#define HEAD_FILE "head"
#define HASH_HEX_LEN (SHA256_HEX_SIZE - 1)
#define BOOT_ID_LEN 36

/* The place just after a record. */
struct position {
    uint64_t seq;
    uint64_t offset; /* in the current file */
    char hash[HASH_HEX_LEN];
};

/* Stored as it is, little-endian. */
struct head {
    char magic[16];
    uint64_t file;         /* the current file, by the number of its first record */
    int64_t file_begun_s;  /* since the epoch */
    struct position tip;   /* may lag, if a writer was killed between a record and this */
    struct position saved; /* known to be on the disk */
    char boot[BOOT_ID_LEN + 4];
    uint64_t check;
};

void head_init(struct head *head);

/* Needs no lock. -ENODATA if the file is empty, -EPROTONOSUPPORT for a later format, -EBADMSG. */
int head_read(int fd, struct head *ret_head);
int head_write(int fd, struct head *head);

/* Leaves zeroes if the kernel does not tell. */
void head_this_boot(char ret_boot[BOOT_ID_LEN]);

/* Whether records after `saved` may have been lost with the page cache. */
bool head_is_of_earlier_boot(const struct head *head, const char boot[BOOT_ID_LEN]);

int head_lock(int fd, unsigned timeout_ms); /* -ETIMEDOUT */
void head_unlock(int fd);

int head_hold_run(int fd, uint64_t start_seq);
void head_release_run(int fd, uint64_t start_seq);
bool head_run_is_alive(int fd, uint64_t start_seq);
