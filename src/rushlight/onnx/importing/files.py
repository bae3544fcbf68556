"""Opening a model's file, and saying what is wrong with one that cannot be read."""

from __future__ import annotations

import contextlib
import os
from typing import IO, Any

import onnx
from google.protobuf import json_format, message, text_format

from rushlight.onnx.importing.model import ImportedModel
from rushlight.onnx.importing.values import InvalidModelError
from rushlight.serialization.files import format_of, impostor, is_path

_FAULTS = (InvalidModelError, onnx.checker.ValidationError, TypeError, ValueError)
_TEXT_FAULTS = (json_format.ParseError, text_format.ParseError, onnx.parser.ParseError)


def _cause(head: bytes) -> str:
    if head[4:8] == b"ORTM":
        return "it is in ONNX Runtime's own format: load the .onnx file that it was converted from"
    if format_of(head):
        return "it is no ONNX model, but may be a checkpoint or an archive: open it with load() or jit.load()"
    return f"it is {impostor(head) or 'cut short, damaged, or no ONNX model'}"


def _parsed(stream: IO[bytes], path: str | None) -> onnx.ModelProto:
    content = stream.read()
    try:
        return onnx.load_model_from_string(content)
    except message.DecodeError as error:
        text = onnx.serialization.registry.get_format_from_file_extension(os.path.splitext(path or "")[1])
        if text in (None, "protobuf"):
            raise InvalidModelError(_cause(content[:512])) from error
    return onnx.load_model_from_string(content.decode("utf-8-sig"), text)


def load(f: str | os.PathLike[str] | IO[bytes] | onnx.ModelProto) -> ImportedModel:
    """An ONNX model as a module, whose float initializers are parameters. External data must be in the model's folder.

    A model that is damaged or not supported raises `InvalidModelError`, which names the file and the cause.
    """
    name = f if is_path(f) else getattr(f, "name", None)
    path = os.fsdecode(name) if is_path(name) else None  # type: ignore[arg-type]
    if path is not None and "\0" in path:
        raise InvalidModelError("onnx.load(): it was given a file's contents and not its path: wrap them in io.BytesIO")
    stream: Any
    try:
        if isinstance(f, onnx.ModelProto):
            return ImportedModel(f)
        with open(f, "rb") if is_path(f) else contextlib.nullcontext(f) as stream:  # type: ignore[arg-type]
            if isinstance(stream.read(0), str):
                raise TypeError("the file is open as text: open it with mode 'rb'")
            return ImportedModel(_parsed(stream, path), path)
    except (*_FAULTS, *_TEXT_FAULTS) as error:
        raise InvalidModelError(f"onnx.load(): cannot read {path or 'the model'}: {error}") from error
