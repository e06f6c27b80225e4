/* Times one session with a wrapped echo.c, and prints the figures as JSON.
 *
 *     driver SMALL_CALLS LARGE_CALLS COMMAND...
 *
 * Between the start and the calls it stops itself, so that its parent can weigh the idle session.
 */
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define LARGE_BYTES (1 << 20)
#define SMALL_BYTES 120

/* With its envelope, 200 bytes. */
static const char small_call[] =
    "{\"name\":\"small\",\"arguments\":{\"text\":\"Please find my notes from "
    "last spring on when to sow tomatoes, and list the ones that mention frost.\"}}";
static const char large_call[] = "{\"name\":\"large\",\"arguments\":{}}";
static const char hello[] = "{\"protocolVersion\":\"2025-11-25\",\"capabilities\":{},"
                            "\"clientInfo\":{\"name\":\"bench\",\"version\":\"1\"}}";

static int to_server, from_server;

static double now_us(void)
{
    struct timespec t;

    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec * 1e6 + (double)t.tv_nsec / 1e3;
}

static pid_t start(char **argv)
{
    posix_spawn_file_actions_t actions;
    int in[2], out[2];
    pid_t pid;

    if (pipe2(in, O_CLOEXEC) < 0 || pipe2(out, O_CLOEXEC) < 0)
        err(1, "pipe");
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, in[0], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, out[1], STDOUT_FILENO);
    if (posix_spawnp(&pid, argv[0], &actions, NULL, argv, environ) != 0)
        errx(1, "cannot start %s", argv[0]);
    close(in[0]);
    close(out[1]);
    to_server = in[1];
    from_server = out[0];
    return pid;
}

static void send_line(const char *line)
{
    if (write(to_server, line, strlen(line)) < 0)
        err(1, "write");
}

/* Returns the time from sending to the answer's last byte. A refusal would be quick, so an answer
 * that is short or an error ends the run. */
static double request(const char *method, const char *params, size_t min_bytes)
{
    static char answer[2 * LARGE_BYTES];
    static long id;
    char line[512];
    size_t len = 0;

    snprintf(line, sizeof(line),
             "{\"jsonrpc\":\"2.0\",\"id\":%ld,\"method\":\"%s\",\"params\":%s}\n", ++id, method,
             params);
    double began = now_us();
    send_line(line);
    do {
        ssize_t n = read(from_server, answer + len, sizeof(answer) - 1 - len);
        if (n <= 0)
            errx(1, "no answer to %s", method);
        len += (size_t)n;
    } while (answer[len - 1] != '\n');
    double took = now_us() - began;

    answer[len < 400 ? len : 400] = '\0';
    if (len < min_bytes || !strstr(answer, "\"result\"") || strstr(answer, "isError"))
        errx(1, "wrong answer to %s: %s", method, answer);
    return took;
}

static int compare(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;

    return (x > y) - (x < y);
}

static void time_calls(const char *name, const char *params, size_t count, size_t min_bytes)
{
    if (count == 0)
        return;

    double *times = calloc(count, sizeof(*times));
    if (!times)
        err(1, "calloc");
    for (size_t i = 0; i < count / 10; i++) /* to warm up */
        request("tools/call", params, min_bytes);
    for (size_t i = 0; i < count; i++)
        times[i] = request("tools/call", params, min_bytes);
    qsort(times, count, sizeof(*times), compare);
    printf(",\"%s_p50_us\":%f,\"%s_p99_us\":%f", name, times[count / 2], name,
           times[count * 99 / 100]);
    free(times);
}

int main(int argc, char **argv)
{
    if (argc < 4)
        errx(2, "usage: driver SMALL_CALLS LARGE_CALLS COMMAND...");

    double began = now_us();
    pid_t pid = start(argv + 3);
    request("initialize", hello, 0);
    printf("{\"start_us\":%f", now_us() - began);
    send_line("{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n");
    request("tools/list", "{}", 0);
    raise(SIGSTOP);

    time_calls("small", small_call, strtoul(argv[1], NULL, 10), SMALL_BYTES);
    time_calls("large", large_call, strtoul(argv[2], NULL, 10), LARGE_BYTES);
    puts("}");
    close(to_server);
    return waitpid(pid, NULL, 0) < 0;
}
