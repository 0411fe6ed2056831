// Prints a line, and then waits for 100 seconds in the system call that its argument names.
#define _GNU_SOURCE
#include <linux/futex.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define IS(name) (strcmp(argv[1], name) == 0)

int main(int argc, char **argv) {
  // The calls that do not read are given memory that looks like a poll of the terminal.
  static union {
    struct pollfd polled[128];
    struct timespec time;
  } memory;
  struct timespec limit = {100, 0};
  struct timeval select_limit = {100, 0};
  fd_set set;
  int other[2];
  char byte;

  for (int index = 0; index < 128; index++) memory.polled[index].events = POLLIN;
  FD_ZERO(&set);
  FD_SET(0, &set);
  if (argc != 2 || pipe(other)) return 2;
  puts("waiting");
  if (IS("poll_other")) memory.polled[0].fd = other[0];
  if (IS("poll") || IS("poll_other")) poll(memory.polled, 1, 100000);
  // Nine is also the number of the futex operation FUTEX_WAIT_BITSET.
  if (IS("poll_nine")) poll(memory.polled, 9, 100000);
  if (IS("ppoll")) ppoll(memory.polled, 1, &limit, NULL);
  if (IS("select")) select(1, &set, NULL, NULL, &select_limit);
  if (IS("read")) return read(0, &byte, 1) != 1;
  if (IS("nanosleep") || IS("clock_nanosleep")) memory.time.tv_nsec = 0;
  if (IS("nanosleep")) syscall(SYS_nanosleep, &memory.time, &limit);
  if (IS("clock_nanosleep")) clock_nanosleep(CLOCK_MONOTONIC, 0, &memory.time, NULL);
  if (IS("futex")) syscall(SYS_futex, &memory, FUTEX_WAIT_PRIVATE, 0, &limit);
  return 0;
}
