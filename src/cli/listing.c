#include "cli/listing.h"

#include <getopt.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fd.h"

int listing_parse(int argc, char **argv, const char *help, bool has_flags,
                  struct listing *ret_listing)
{
    static const struct option options[] = {
        { "json", no_argument, NULL, 'j' },
        { "server", required_argument, NULL, 's' },
        { "help", no_argument, NULL, 'h' },
        { NULL, 0, NULL, 0 },
    };

    for (int c; (c = getopt_long(argc, argv, ":h", options + (has_flags ? 0 : 2), NULL)) != -1;) {
        if (c == 'j') {
            ret_listing->json = true;
        } else if (c == 's' && *optarg) {
            ret_listing->server = optarg;
        } else if (c == 'h') {
            fputs(help, stdout);
            return EXIT_FINE;
        } else {
            say("'%s' %s; see 'toolcell %s --help'", c == 's' ? "--server" : argv[optind - 1],
                c == '?' ? "is not one of its flags" : "needs a value", argv[0]);
            return EXIT_USAGE;
        }
    }
    ret_listing->operands = argv + optind;
    return -1;
}

int listing_visit(struct visit *v, struct error *err)
{
    scoped(freep) char *dir = dirs_state();
    return visit_begin(dir, v, err);
}

int listing_print(struct buf *text, struct error *err)
{
    int r = fd_write_all(STDOUT_FILENO, text->data, text->len);
    buf_done(text);
    return r < 0 ? error_code(err, r, "cannot write the output") : 0;
}
