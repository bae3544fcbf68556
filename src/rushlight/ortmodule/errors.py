"""The reasons to run the original module instead. Each names the flag of the policy that allows that."""


class ORTModuleFallbackException(Exception):
    """The model cannot run as a graph."""

    flag = "FALLBACK_FORCE_TORCH_FORWARD"


class ORTModuleDeviceException(ORTModuleFallbackException):
    """Its tensors are on a device that the engine cannot use."""

    flag = "FALLBACK_UNSUPPORTED_DEVICE"


class ORTModuleIOError(ORTModuleFallbackException):
    """An argument or result is of a type that a graph cannot carry."""

    flag = "FALLBACK_UNSUPPORTED_DATA"


class ORTModuleTorchModelException(ORTModuleFallbackException):
    """The module does something in Python that a graph would not repeat."""

    flag = "FALLBACK_UNSUPPORTED_TORCH_MODEL"


class ORTModuleONNXModelException(ORTModuleFallbackException):
    """It cannot be exported or differentiated, or ONNX Runtime cannot run the result."""

    flag = "FALLBACK_UNSUPPORTED_ONNX_MODEL"


class ORTModuleInitException(ORTModuleFallbackException):
    """A package that the engine needs is missing."""

    flag = "FALLBACK_BAD_INITIALIZATION"
