"""The detection paper's own figures: the means of its Table 3, on 888 LIDC-IDRI scans."""

from LungCADLib.studies.detection.settings import Method

TITLES: dict[Method, str] = {
    "plain": "Plain",
    "relieff": "ReliefF",
    "genetic": "Genetic algorithm",
    "swarm": "Particle swarm",
    "firefly": "Firefly",
}
FIGURES = {
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "false_positive_rate": "1 − specificity",
    "f1": "F1",
    "auc": "AUC",
}
TABLE_3: dict[Method, tuple[float, ...]] = {
    "plain": (0.9063, 0.9173, 0.8952, 0.1048, 0.9073, 0.9371),
    "relieff": (0.9209, 0.9357, 0.9063, 0.0937, 0.9221, 0.9761),
    "genetic": (0.9136, 0.9485, 0.8787, 0.1213, 0.9165, 0.9730),
    "swarm": (0.9108, 0.9411, 0.8805, 0.1195, 0.9135, 0.9616),
    "firefly": (0.9311, 0.9486, 0.9137, 0.0863, 0.9323, 0.9807),
}
