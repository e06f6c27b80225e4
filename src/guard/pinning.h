/* May the model see this descriptor? Decides from its pin, and at first sight from the scan. */
#pragma once
#include "guard/stages.h"

struct sighting {
    enum pin_kind kind;
    const char *name;
    struct span text;
    const struct strings *siblings; /* for the scan; may be NULL */
    bool provisional;               /* seen by a probe, which must pin nothing */
};

struct standing {
    char digest[SHA256_HEX_SIZE];
    const char *rule;
    char *withheld; /* allocated: why, and what to do. NULL if it may be used */
};

/* Call between pins_begin() and pins_commit(). */
int pinning_judge(struct hearing *h, const struct sighting *seen, struct standing *ret_standing,
                  struct error *err);
