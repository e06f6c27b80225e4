/* Settings that toolcell knows of but does not enforce. Loading one would promise what nothing
 * keeps, so each is refused. */
#pragma once
#include "policy/loader.h"

struct unenforced {
    const char *section, *key; /* NULL for a flag that is no key */
    const char *value;         /* NULL: whatever its value */
    const char *flag;
    const char *fix;
};

extern const struct unenforced unenforced_settings[]; /* ends with a NULL `fix` */

int unenforced_check_keys(struct loader *l, const char *section, const struct node *map);
int unenforced_check_key(struct loader *l, const char *section, const struct node_pair *pair);
int unenforced_check_flag(const char *flag, struct error *err);
int unenforced_check_server(struct loader *l, const struct server_policy *server);
