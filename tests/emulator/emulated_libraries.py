"""Standing in for the shared libraries that rushlight calls through ctypes. `libNAME.py` has each one's functions."""

import ctypes
import importlib


class Refusal(Exception):
    """The status that the library would return for a call that is legal, but that it does not serve."""


class Function:
    """It converts its arguments as ctypes would, and hands them on as integers. Too large a one is an error."""

    def __init__(self, implementation):
        self.implementation, self.argtypes, self.restype = implementation, None, ctypes.c_int

    def __call__(self, *arguments):
        words = []
        for type, argument in zip(self.argtypes, arguments, strict=True):
            type.from_param(argument)
            if type is ctypes.c_void_p:
                words.append(ctypes.cast(argument, type).value or 0)
            else:
                assert type(argument).value == argument, f"{argument} does not fit {type.__name__}"
                words.append(int(argument))
        try:
            return self.implementation(*words) or 0
        except Refusal as refusal:
            return refusal.args[0]


class Loaded:
    def __init__(self, name):
        self._module = importlib.import_module(f"lib{name}")

    def __getitem__(self, symbol):
        return Function(getattr(self._module, symbol))


def write(address, type, value):
    type.from_address(address).value = value


def read(address, type, count=None):
    return type.from_address(address).value if count is None else list((type * count).from_address(address))
