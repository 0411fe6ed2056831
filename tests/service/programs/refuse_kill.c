// A library for LD_PRELOAD. While the file GUARD exists, it refuses every signal that is sent, as
// the kernel does when the target belongs to another user.
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

int kill(pid_t pid, int signal) {
  if (access(GUARD, F_OK) != 0) return syscall(SYS_kill, pid, signal);
  errno = EPERM;
  return -1;
}

int killpg(pid_t group, int signal) { return kill(-group, signal); }
