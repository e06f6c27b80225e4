/* Puts a user's process under the helper's cgroups and programs. */
#pragma once
#include "helper/programs.h"
#include "helper/roster.h"

struct adopted {
    int place; /* in the roster */
    struct cgroups groups;
    struct programs *programs;
    unsigned holds;
};

/* On success `err` says why observation does not hold, or is empty. */
int adopt(struct roster *roster, uid_t uid, int pidfd, const struct adopt_request *request,
          struct adopted *ret_cell, struct error *err);

/* Ends the cell and leaves nothing of it. */
void adopted_end(struct roster *roster, struct adopted *cell);
