"""The paper's seven classifiers, fitted on scaled features and saved as ONNX."""

import re
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser
from onnx import TensorProto, helper, numpy_helper
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from LungCADLib.studies.classification.cases import Split
from LungCADLib.studies.learning.export import IR_VERSION, OPSET, check_export

_ML_OPSET = 3


def lightgbm_classifier(nodules: int, seed: int) -> Any:
    from lightgbm import LGBMClassifier

    return LGBMClassifier(
        n_estimators=150,
        learning_rate=0.05,
        num_leaves=15,
        min_child_samples=int(np.clip(nodules // 10, 1, 20)),  # Else a small cohort has no split.
        min_data_in_bin=1,
        colsample_bytree=0.5,
        max_bin=63,
        importance_type="gain",
        deterministic=True,
        force_col_wise=True,
        n_jobs=1,
        random_state=seed,
        verbose=-1,
    )


def fit_classifier(
    name: str, values: np.ndarray, labels: np.ndarray, splits: list[Split], seed: int
) -> Any:
    """Fit the named classifier. It is tuned or calibrated over `splits`, which are by patient."""
    if name == "logistic":
        line, penalties = LogisticRegression(max_iter=1000), {"C": [0.01, 0.1, 1, 10]}
        search = GridSearchCV(line, penalties, scoring="neg_log_loss", cv=splits)
        return search.fit(values, labels).best_estimator_
    if name == "svm":
        widths = [share / values.shape[1] for share in (0.1, 1)]
        grid = {"C": [0.3, 1, 10], "gamma": widths}
        search = GridSearchCV(SVC(), grid, scoring="roc_auc", cv=splits, refit=False)
        svm = SVC(**search.fit(values, labels).best_params_)
        model = CalibratedClassifierCV(svm, cv=splits, ensemble=False)
    elif name == "mlp":
        model = MLPClassifier((64,), alpha=1.0, max_iter=300, random_state=seed)
    elif name == "forest":
        model = RandomForestClassifier(200, min_samples_leaf=2, random_state=seed)
    elif name == "lda":
        model = LinearDiscriminantAnalysis("lsqr", shrinkage="auto")
    elif name == "lightgbm":
        model = lightgbm_classifier(len(labels), seed)
    else:
        from catboost import CatBoostClassifier

        model = CatBoostClassifier(
            iterations=400,
            learning_rate=0.03,
            depth=5,
            border_count=63,
            random_seed=seed,
            thread_count=1,
            verbose=False,
            allow_writing_files=False,
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The MLP has a fixed budget.
        return model.fit(values, labels)


def scores_of(model: Any, values: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")  # LightGBM's own.
        return model.predict_proba(values)[:, 1] if len(values) else np.empty(0)


def export_classifier(name: str, model: Any, examples: np.ndarray) -> bytes:
    """A graph whose one output is the score, checked against the model on `examples`."""
    if name in ("logistic", "lda"):  # skl2onnx would double a binary LDA's logit.
        graph = linear_graph(model.coef_[0], model.intercept_[0])
    else:
        graph = _score_only(_converted(name, model, examples))
    exported = graph.SerializeToString()
    check_export(exported, examples, scores_of(model, examples))
    return exported


def linear_graph(slopes: np.ndarray, shift: float) -> onnx.ModelProto:
    """A logistic model as ONNX."""
    return onnx.parser.parse_model(f"""
        <ir_version: {IR_VERSION}, opset_import: ["" : {OPSET}]>
        linear (float[N, {len(slopes)}] features) => (float[N] suspicion)
        <float[{len(slopes)}] slopes = {{{", ".join(f"{slope:.9e}" for slope in slopes)}}},
         float shift = {{{shift:.9e}}}>
        {{
            of_line = MatMul(features, slopes)
            total = Add(of_line, shift)
            suspicion = Sigmoid(total)
        }}""")


def _converted(name: str, model: Any, examples: np.ndarray) -> onnx.ModelProto:
    """The model as its library exports it, with both classes' probabilities as the last output."""
    if name == "catboost":
        with tempfile.TemporaryDirectory() as folder:
            model.save_model(path := str(Path(folder, "model.onnx")), format="onnx")
            return onnx.load(path)
    if name == "lightgbm":
        from onnxmltools import convert_lightgbm
        from onnxmltools.convert.common.data_types import FloatTensorType

        features = [("features", FloatTensorType([None, examples.shape[1]]))]
        return convert_lightgbm(_with_float32_splits(model), initial_types=features, zipmap=False)

    from skl2onnx import to_onnx

    opsets = {"": OPSET, "ai.onnx.ml": _ML_OPSET}
    options = {id(model): {"zipmap": False}}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # skl2onnx reads the SVM's old attributes.
        return to_onnx(model, examples[:1], options=options, target_opset=opsets)


def _with_float32_splits(model: Any) -> Any:
    """LightGBM's trees with each threshold rounded down to a float32, which changes no split.

    ONNX would round to the nearest. Between two neighbouring float32 values that can be the upper
    one, which would then take the wrong branch.
    """
    from lightgbm import Booster

    def rounded_down(line: re.Match[str]) -> str:
        exact = np.array(line[1].split(), float)
        nearest = exact.astype(np.float32)
        lower = np.where(nearest > exact, np.nextafter(nearest, np.float32(-np.inf)), nearest)
        return "threshold=" + " ".join(map(repr, lower.tolist()))

    text = re.sub(r"(?m)^threshold=(.*)", rounded_down, model.booster_.model_to_string())
    return Booster(model_str=re.sub(r"(?m)^tree_sizes=.*\n", "", text))  # They count characters.


def _score_only(model: onnx.ModelProto) -> onnx.ModelProto:
    """Leave the probability of malignancy as the graph's only output."""
    graph = model.graph
    both = graph.output[-1].name
    if graph.node[-1].op_type == "ZipMap":
        both = graph.node.pop().input[0]
    graph.initializer.append(numpy_helper.from_array(np.array(1, np.int64), "malignant"))
    graph.node.append(helper.make_node("Gather", [both, "malignant"], ["suspicion"], axis=1))
    del graph.output[:]
    graph.output.append(helper.make_tensor_value_info("suspicion", TensorProto.FLOAT, [None]))
    if all(opset.domain for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid("", OPSET))
    model.ir_version = IR_VERSION
    return model
