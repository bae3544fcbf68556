"""An exported model, and running one in ONNX Runtime."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.onnx.exporting import protos, schemas


def runtime() -> Any:
    try:
        import onnxruntime
    except ImportError as error:
        raise ImportError("running ONNX graphs needs onnxruntime: pip install 'rushlight[onnx]'") from error
    return onnxruntime


class Session:
    """A model that ONNX Runtime has prepared. It is called with a tensor for each input, and returns the outputs."""

    def __init__(self, model: protos.Model) -> None:
        options = runtime().SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = rushlight.get_num_threads(), 4
        options.add_session_config_entry("session.force_spinning_stop", "1")  # our own threads run in between
        with contextlib.ExitStack() as stack:
            if model.nbytes > protos.LARGEST_MESSAGE:
                model.save(source := os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "model.onnx"))
            else:
                source = model.message().SerializeToString()
            self.session = runtime().InferenceSession(source, options, ["CPUExecutionProvider"])
        self.names = [each.name for each in model.outline.graph.input]

    def __call__(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        feeds = dict(zip(self.names, map(protos.array_of, inputs)))
        return list(map(rushlight.from_numpy, self.session.run(None, feeds)))


class ONNXProgram:
    """What `export` returns. Calling it with the model's arguments runs it in ONNX Runtime, and gives a flat list."""

    def __init__(self, model: protos.Model, flat_inputs: Callable[..., list[Tensor]]) -> None:
        self._model, self._flat_inputs = model, flat_inputs
        self._session: Session | None = None

    @property
    def model_proto(self) -> Any:
        """The model as an `onnx.ModelProto`. It reads the weights when it is asked for, and so does `save`."""
        return self._model.message()

    def save(self, destination: Any, *, external_data: bool | None = None) -> None:
        """Write the model to a path or a binary file. Past 2 GB, or with `external_data`, the weights go beside it."""
        self._model.save(destination, external_data)

    def optimize(self) -> None:
        """Nothing is left to do: repeated and unused nodes are never made."""

    def __call__(self, *args: Any, **kwargs: Any) -> list[Tensor]:
        self._session = self._session or Session(self._model)
        return self._session(self._flat_inputs(*args, **kwargs))

    def __repr__(self) -> str:
        return schemas.package().printer.to_text(self._model.outline)
