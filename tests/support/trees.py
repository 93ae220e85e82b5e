"""A tree ensemble, as the node that no GPU provider takes."""

import json

_THRESHOLDS = [step / 4 + 0.01 for step in range(-12, 13)]  # off the round numbers that tests feed


def staircase(columns, slope=2.0, offset=1.0):
    """TreeEnsembleRegressor's attributes for `(x - offset) * slope` of a matrix, in steps of a quarter from -3 to 3."""
    stumps = [(column, threshold) for column in range(columns) for threshold in _THRESHOLDS]
    count = len(stumps)
    return {
        "n_targets": columns,
        "base_values": [(-3.0 - offset) * slope] * columns,
        "nodes_treeids": [tree for tree in range(count) for _ in range(3)],
        "nodes_nodeids": [0, 1, 2] * count,
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"] * count,
        "nodes_featureids": [feature for column, _ in stumps for feature in (column, 0, 0)],
        "nodes_values": [value for _, threshold in stumps for value in (threshold, 0.0, 0.0)],
        "nodes_truenodeids": [1, 0, 0] * count,
        "nodes_falsenodeids": [2, 0, 0] * count,
        "target_treeids": list(range(count)),
        "target_nodeids": [2] * count,
        "target_ids": [column for column, _ in stumps],
        "target_weights": [slope / 4] * count,
    }


def staircase_text(columns, slope=2.0, offset=1.0):
    """The operator in ONNX's text format, to be followed by its input."""
    attributes = (f"{name} = {json.dumps(value)}" for name, value in staircase(columns, slope, offset).items())
    return f"ai.onnx.ml.TreeEnsembleRegressor<{', '.join(attributes)}>"
