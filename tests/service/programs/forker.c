// Ignores SIGTERM and SIGHUP, and for five seconds keeps moving to a new process and session.
// The first process stays, as the session's command. Every copy holds open the FIFO that the
// argument names, so the FIFO's reader sees its end only when no copy is left.
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv) {
  if (argc != 2 || open(argv[1], O_WRONLY) < 0) return 2;
  if (fork()) return sleep(30);
  signal(SIGTERM, SIG_IGN);
  signal(SIGHUP, SIG_IGN);
  setsid();
  puts("up");
  fflush(stdout);
  for (time_t end = time(NULL) + 5; time(NULL) < end; setsid()) {
    if (fork()) _exit(0);
  }
  // The last copy stays, so that a test cannot pass by waiting for the five seconds.
  return sleep(30);
}
