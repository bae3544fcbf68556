"""Why a model cannot be exported."""


class OnnxExporterError(RuntimeError):
    """The model cannot be exported. The message says what stands in the way, and in which module and line."""


class FrozenSizeError(OnnxExporterError):
    """A size was to be dynamic, but the model holds only for the example's."""
