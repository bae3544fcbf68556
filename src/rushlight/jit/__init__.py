"""TorchScript archives: loading and running them, and writing a model as one."""

from typing import Final

from rushlight.graph.tracer import is_tracing
from rushlight.jit import annotations
from rushlight.jit.loading import load
from rushlight.jit.markers import (
    Attribute,
    _overload,
    _overload_method,
    _script_if_tracing,
    annotate,
    export,
    fork,
    ignore,
    interface,
    is_scripting,
    isinstance,
    script_if_tracing,
    script_method,
    unused,
    wait,
)
from rushlight.jit.modules import RecursiveScriptModule, ScriptModule
from rushlight.jit.objects import ScriptObject
from rushlight.jit.operators.values import Error
from rushlight.jit.saving import save
from rushlight.jit.scripting import ScriptFunction, script
from rushlight.jit.tracing import TracerWarning, trace, trace_module
