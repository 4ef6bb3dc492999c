"""Faults of a host's disk or link. Each is Python that runs in the job's process, before the job."""

_PACE = """
import os, socket, threading, time
def paced(rate, lock=threading.Lock()):
    def pause(count):
        with lock:
            time.sleep(count / rate)
    return pause
"""


def sends_at(rate):
    return f"""{_PACE}
def sendfile(self, file, offset, count, real=socket.socket.sendfile, pause=paced({rate}, threading.Lock())):
    for start in range(offset, offset + count, 2**15):
        pause(real(self, file, start, min(2**15, offset + count - start)))
    return count
socket.socket.sendfile = sendfile
"""


def writes_at(rate):
    return f"""{_PACE}
def pwrite(fd, data, offset, real=os.pwrite, pause=paced({rate}, threading.Lock())):
    pause(len(data[: 2**15]))
    return real(fd, data[: 2**15], offset)
os.pwrite = pwrite
"""


def hangs(size):
    return f"""
import os, shutil, time
def pwrite(fd, data, offset, real=os.pwrite):
    if offset > {size}:
        shutil.disk_usage = lambda _: time.sleep(3600)
        time.sleep(3600)
    return real(fd, data, offset)
os.pwrite = pwrite
"""


def disk_is_full_after(size):
    return disk_fails_between(size, 2**63)


def disk_fails_between(start, end):
    return f"""
import errno, os
def pwrite(fd, data, offset, real=os.pwrite):
    if {start} < offset + len(data) < {end}:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    return real(fd, data, offset)
os.pwrite = pwrite
"""


def flips_a_byte(on_disk):
    """Once, in a shard: before it is hashed, as a link would, or after, as a disk would."""
    return f"""
import os
def pwrite(fd, data, offset, real=os.pwrite, left=[True]):
    if len(data) > 5000 and left and left.pop():
        data = bytearray(data) if {on_disk} else data
        data[-1] ^= 1
    return real(fd, data, offset)
os.pwrite = pwrite
"""


def logs_its_sending(name):
    return f"""
import os, socket
def sendfile(self, *arguments, real=socket.socket.sendfile):
    os.write(1, f"{name} sends from {{self.getsockname()[0]}}\\n".encode())
    return real(self, *arguments)
socket.socket.sendfile = sendfile
"""
