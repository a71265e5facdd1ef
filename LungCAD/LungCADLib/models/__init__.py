"""Models as data: ONNX files and a JSON card."""
