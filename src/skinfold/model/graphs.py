"""Running an ONNX graph."""

import os

import numpy as np

# Its official builds report to Microsoft unless told not to before they start.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

onnxruntime.disable_telemetry_events()  # if the user's program had started it already


def open_graph(content: bytes) -> onnxruntime.InferenceSession:
    """Each call runs on one thread. Images side by side keep the cores busier, and give the same numbers anywhere."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def as_input(pixels: np.ndarray) -> np.ndarray:
    """A square of bytes as a network takes it."""
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)
