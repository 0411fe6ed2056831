// A library for LD_PRELOAD that shows a server a kernel with less for a sandbox to use.
//
// - With REFUSE_NAMESPACES in the environment, a seccomp filter refuses `unshare`, as Docker does.
// - With LANDLOCK_ABI, Landlock reports that version, and refuses the rights that came later.
// - With TAKE_LISTENER, no further seccomp filter can have a listener, as under WSL or LXD.
// - A system call fails while the directory BROKEN_CALLS has a file with its number for a name.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

int access(const char *path, int mode);  // unistd.h would also declare `syscall`, differently.

enum { CREATE_RULESET = 444, GET_VERSION = 1 };

__attribute__((constructor)) static void refuse_namespaces(void) {
  if (!getenv("REFUSE_NAMESPACES")) return;
  struct sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_unshare, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)) abort();
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) abort();
}

static long fail(int error) {
  errno = error;
  return -1;
}

// The three fields are the rights for files, the rights for the network, and the scopes.
static int is_too_new(const uint64_t *ruleset, int abi) {
  int file_rights = abi < 2 ? 13 : abi < 3 ? 14 : abi < 5 ? 15 : abi < 9 ? 16 : 17;
  return ruleset[0] >> file_rights || (abi < 4 && ruleset[1]) || (abi < 6 && ruleset[2]);
}

long syscall(long number, long a, long b, long c, long d, long e, long f) {
  static long (*real)(long, ...);
  if (!real) real = dlsym(RTLD_NEXT, "syscall");
  if (number == CREATE_RULESET && getenv("LANDLOCK_ABI")) {
    int abi = atoi(getenv("LANDLOCK_ABI"));
    if (abi == 0) return fail(EOPNOTSUPP);
    if (c == GET_VERSION) return abi;
    if (is_too_new((const uint64_t *)a, abi)) return fail(EINVAL);
  }
  if (number == SYS_seccomp && b & SECCOMP_FILTER_FLAG_NEW_LISTENER && getenv("TAKE_LISTENER"))
    return fail(EBUSY);
  if (getenv("BROKEN_CALLS")) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%ld", getenv("BROKEN_CALLS"), number);
    int saved = errno, is_broken = access(path, 0) == 0;
    errno = saved;
    if (is_broken) return fail(EPERM);
  }
  return real(number, a, b, c, d, e, f);
}
