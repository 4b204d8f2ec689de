"""Run an exported encoder with nothing but ONNX Runtime and NumPy: python onnx_encoder.py FOLDER"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime

folder = Path(sys.argv[1])
encoder = onnxruntime.InferenceSession(folder / "encoder.onnx")

# float32 [batch, subcarrier, rx, tx, 2]. From complex64 h, that is h[..., None].view(np.float32).
channels = np.load(folder / "reference.npz")["channels"]
[payloads] = encoder.run(None, {"channels": channels})
for payload in payloads:
    print(payload.tobytes().hex())
