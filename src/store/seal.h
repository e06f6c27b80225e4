/* AEAD under a key that all instances share. `bound` is authenticated but not carried. An envelope
 * is URL-safe text: "tc1.", the key's id, ".", and nonce, ciphertext and tag in base64url. */
#pragma once
#include "base/buf.h"
#include "store/store.h"

/* Both append to `out`, and leave it as it was on failure: -EMSGSIZE if it is too small. */
int seal_close(struct store *s, struct span bound, struct span plain, struct buf *out,
               struct error *err);

/* -EBADMSG for anything but an unchanged envelope with the same `bound`. */
int seal_open(struct store *s, struct span bound, struct span sealed, struct buf *out,
              struct error *err);
