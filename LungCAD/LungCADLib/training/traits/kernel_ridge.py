"""A smooth regression of several ratings at once, and its ONNX form."""

from dataclasses import dataclass

import numpy as np
from onnx import numpy_helper, parser
from scipy.spatial.distance import cdist

from LungCADLib.studies.learning.export import IR_VERSION, OPSET

_LANDMARKS = 300
_GAMMA, _PENALTY, _LINEAR_SCALE = 0.4, 1.0, 0.1
_MOST_SD = 5.0
_GRAPH = """
<ir_version: {ir}, opset_import: ["" : {opset}]>
ratings (float[N, {features}] appearance) => (float[N, {ratings}] ratings) {{
    wide = Cast <to = 11> (appearance)
    centred = Sub(wide, mean)
    scaled = Div(centred, sd)
    raised = Max(scaled, least)
    z = Min(raised, most)
    column = Unsqueeze(z, one)
    offsets = Sub(column, landmarks)
    squares = ReduceSumSquare <axes = [2], keepdims = 0> (offsets)
    exponent = Mul(squares, decay)
    kernel = Exp(exponent)
    basis = Concat <axis = 1> (kernel, z)
    product = MatMul(basis, weights)
    sum = Add(product, bias)
    ratings = Cast <to = 1> (sum)
}}
"""


@dataclass(frozen=True)
class KernelRidge:
    """Gaussian bumps at some of the examples (Nyström's method), and a linear part beside them."""

    mean: np.ndarray
    sd: np.ndarray
    landmarks: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(
        cls, features: np.ndarray, ratings: np.ndarray, trust: np.ndarray, seed: int
    ) -> "KernelRidge":
        """`ratings` has a column for each output, and `trust` a weight for each of its cells."""
        mean, sd = features.mean(axis=0), features.std(axis=0) + 1e-6
        z = ((features - mean) / sd).clip(-_MOST_SD, _MOST_SD)
        landmarks = np.random.default_rng(seed).permutation(z)[:_LANDMARKS]
        values, vectors = np.linalg.eigh(_kernel(landmarks, landmarks))
        whitening = vectors / np.sqrt(values + 1e-3)
        # The constant is large, so that the penalty hardly shrinks it.
        basis = np.c_[_kernel(z, landmarks) @ whitening, _LINEAR_SCALE * z, np.full(len(z), 10)]
        penalty = _PENALTY * np.eye(basis.shape[1])
        solved = np.transpose(
            [
                np.linalg.solve((basis.T * weight) @ basis + penalty, (basis.T * weight) @ rating)
                for rating, weight in zip(ratings.T, trust.T, strict=True)
            ]
        )
        bumps, linear = solved[: len(landmarks)], solved[len(landmarks) : -1]
        weights = np.vstack([whitening @ bumps, _LINEAR_SCALE * linear])
        return cls(mean, sd, landmarks, weights, 10 * solved[-1])

    def predict(self, features: np.ndarray) -> np.ndarray:
        z = ((features - self.mean) / self.sd).clip(-_MOST_SD, _MOST_SD)
        return np.c_[_kernel(z, self.landmarks), z] @ self.weights + self.bias

    def to_onnx(self) -> bytes:
        sizes = {"features": len(self.mean), "ratings": len(self.bias)}
        model = parser.parse_model(_GRAPH.format(ir=IR_VERSION, opset=OPSET, **sizes))
        constants = vars(self) | {"least": -_MOST_SD, "most": _MOST_SD, "one": [1]}
        constants["decay"] = -_GAMMA / len(self.mean)
        model.graph.initializer.extend(
            numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()
        )
        return model.SerializeToString()


def _kernel(z: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    return np.exp(-_GAMMA / z.shape[1] * cdist(z, landmarks, "sqeuclidean"))
