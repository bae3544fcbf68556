"""Writing a model as ONNX: a trace of its operators, translated by a rule for each."""
