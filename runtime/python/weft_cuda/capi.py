"""weft.h through ctypes, which lets other threads run during each call."""

import ctypes
import functools
from ctypes import POINTER, c_bool, c_char, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from weft_cuda import installation
from weft_cuda.errors import ErrorCode, WeftError

ALL_MODELS = 2**64 - 1
DEVICE_DEFAULT, DEVICE_VIRTUAL = -1, -2


class Error(ctypes.Structure):
    _fields_ = [("message", c_char * 1024), ("code", c_int)]


class Tensor(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("model", c_int),
        ("is_output", c_bool),
        ("type", c_int),
        ("rank", c_int),
        ("dims", ctypes.c_int64 * 8),
        ("bytes", c_size_t),
        ("models", c_uint64),
        ("is_source", c_bool),
        ("has_batch", c_bool),
    ]


class Model(ctypes.Structure):
    _fields_ = [
        ("needs", c_uint64),
        ("every", c_int),
        ("max_batch", c_int),
        ("batch_owner", c_int),
        ("source", c_int),
        ("scale", ctypes.c_float * 2),
        ("offset", ctypes.c_float * 2),
    ]


class Device(ctypes.Structure):
    _fields_ = [
        ("name", c_char * 256),
        ("is_virtual", c_bool),
        ("architecture", c_int),
        ("sm_count", c_int),
    ]


_OUT = POINTER(c_void_p)

# Their arguments before the WeftError.
_FALLIBLE: dict[str, list[Any]] = {
    "bundle_open": [c_char_p, _OUT],
    "bundle_open_memory": [c_char_p, c_size_t, _OUT],
    "instance_create": [c_void_p, c_int, _OUT],
    "instance_clone": [c_void_p, _OUT],
    "bind_host": [c_void_p, c_int, c_void_p],
    "bind_device": [c_void_p, c_int, c_void_p],
    "device_allocate": [c_void_p, c_size_t, _OUT],
    "device_free": [c_void_p, c_void_p],
    "device_read": [c_void_p, c_void_p, c_size_t, c_void_p],
    "device_synchronize": [c_void_p],
    "set_batch": [c_void_p, c_int, c_int],
    "reset": [c_void_p],
    "run": [c_void_p, c_uint64],
    "start": [c_void_p, c_uint64, c_uint64],
    "wait": [c_void_p, c_uint64],
}

# The result, then the arguments.
_PLAIN: dict[str, list[Any]] = {
    "type_name": [c_char_p, c_int],
    "bundle_close": [None, c_void_p],
    "bundle_gpu_count": [c_int, c_void_p],
    "bundle_gpu_name": [c_char_p, c_void_p, c_int],
    "bundle_model_count": [c_int, c_void_p],
    "bundle_model_name": [c_char_p, c_void_p, c_int],
    "bundle_model": [POINTER(Model), c_void_p, c_int],
    "output_frame": [ctypes.c_int64, c_void_p, c_int],
    "bundle_tensor_count": [c_int, c_void_p],
    "bundle_tensor": [POINTER(Tensor), c_void_p, c_int],
    "instance_destroy": [None, c_void_p],
    "instance_device": [POINTER(Device), c_void_p],
    "instance_ordinal": [c_int, c_void_p],
    "instance_stream": [c_void_p, c_void_p],
}


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(installation.library("libweft.so.1")))
    fallible = {name: [c_bool, *types, POINTER(Error)] for name, types in _FALLIBLE.items()}
    for name, (result, *arguments) in (_PLAIN | fallible).items():
        function = getattr(loaded, f"weft_{name}")
        function.restype, function.argtypes = result, arguments
    return loaded


def text(raw: bytes) -> str:
    return raw.decode(errors="backslashreplace")


def call(name: str, *arguments: object) -> None:
    error = Error()
    if not getattr(library(), f"weft_{name}")(*arguments, error):
        raise WeftError(text(error.message), ErrorCode(error.code))


def create(name: str, *arguments: object) -> c_void_p:
    handle = c_void_p()
    call(name, *arguments, handle)
    return handle
