"""Reads a file's change time (ctime). Unlike the modification time, no copy can preserve it."""

import os
import sys
from pathlib import Path

if sys.platform == "win32":
    import ctypes
    from ctypes.wintypes import DWORD, HANDLE, INT, LPCWSTR, LPVOID

    _kernel32 = ctypes.WinDLL("kernel32")
    _kernel32.CreateFileW.argtypes = LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE
    _kernel32.CreateFileW.restype = HANDLE
    _kernel32.GetFileInformationByHandleEx.argtypes = HANDLE, INT, LPVOID, DWORD
    _kernel32.CloseHandle.argtypes = (HANDLE,)
    _READ_ATTRIBUTES, _SHARE_ALL, _OPEN_EXISTING, _BACKUP_SEMANTICS = 0x80, 7, 3, 0x02000000
    _BasicInfo = ctypes.c_int64 * 5  # The times of creation, access, writing and change, and flags.

    def change_time(path: Path, status: os.stat_result) -> int:
        """Asks Windows directly, since there `st_ctime` is the time of creation."""
        arguments = _READ_ATTRIBUTES, _SHARE_ALL, None, _OPEN_EXISTING, _BACKUP_SEMANTICS, None
        handle, info = _kernel32.CreateFileW(str(path), *arguments), _BasicInfo()
        if handle != HANDLE(-1).value:
            _kernel32.GetFileInformationByHandleEx(handle, 0, info, ctypes.sizeof(info))
            _kernel32.CloseHandle(handle)
        return int(info[3]) or status.st_mtime_ns  # FAT keeps no such time.

else:

    def change_time(path: Path, status: os.stat_result) -> int:
        return status.st_ctime_ns
