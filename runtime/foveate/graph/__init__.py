"""The passes that fit an ONNX file to a device. A warm start imports only `plan` and `cached`, and so no onnx."""
