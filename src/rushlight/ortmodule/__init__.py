"""`ORTModule`: one line that makes a model's forward and backward run as optimised graphs."""

from rushlight.ortmodule.errors import (
    ORTModuleDeviceException,
    ORTModuleFallbackException,
    ORTModuleInitException,
    ORTModuleIOError,
    ORTModuleONNXModelException,
    ORTModuleTorchModelException,
)
from rushlight.ortmodule.options import DebugOptions, LogLevel
from rushlight.ortmodule.wrapper import ORTModule
