"""The system calls that Python lacks."""
import contextlib
import ctypes
import os
import struct
import subprocess

CLONE_NEWNS, CLONE_NEWNET = 0x00020000, 0x40000000
MS_RDONLY, MS_REMOUNT, MS_BIND, MS_REC, MS_PRIVATE = 0x1, 0x20, 0x1000, 0x4000, 0x40000
MNT_DETACH = 2
BPF_GET_FD_BY_ID = {"prog": 13, "map": 14, "link": 30}

libc = ctypes.CDLL(None, use_errno=True)
libseccomp = ctypes.CDLL("libseccomp.so.2")


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def mount(source, target, kind=None, flags=0, options=None):
    source, target, kind, options = (
        text and os.fsencode(text) for text in (source, target, kind, options))
    checked(libc.mount(source, target, kind, ctypes.c_ulong(flags), options))


def unmount(target):
    checked(libc.umount2(os.fsencode(target), MNT_DETACH))


def enter_private_mounts():
    checked(libc.unshare(CLONE_NEWNS))
    mount(None, "/", flags=MS_REC | MS_PRIVATE)


def ip(*commands):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def enter_empty_network():
    """Moves this thread, and all that it starts from now on, to a network with only loopback."""
    checked(libc.unshare(CLONE_NEWNET))
    ip("link set lo up")


def open_network():
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


@contextlib.contextmanager
def visiting_network(fd=None):
    """Enters the network `fd`, or a new one, for the length of a block."""
    home = open_network()
    try:
        if fd is None:
            enter_empty_network()
        else:
            checked(libc.setns(fd, CLONE_NEWNET))
        yield
    finally:
        checked(libc.setns(home, CLONE_NEWNET))
        os.close(home)


def syscall_number(name):
    number = libseccomp.seccomp_syscall_resolve_name(name.encode())
    assert number >= 0, f"no syscall {name} here"
    return number


def landlock_abi():
    query = syscall_number("landlock_create_ruleset")
    return max(0, libc.syscall(query, None, ctypes.c_size_t(0), 1))


def bpf_object_exists(kind, number):
    attr = struct.pack("III", int(number), 0, 0)
    try:
        os.close(checked(libc.syscall(syscall_number("bpf"), BPF_GET_FD_BY_ID[kind], attr, 12)))
    except FileNotFoundError:
        return False
    return True
