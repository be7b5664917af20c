"""MiniRocket's scores for `pileup.py`, from aeon, which can live in an environment of its own.

    python minirocket.py INPUTS.npz SCORES.npy

INPUTS holds `train`, `validation` and `test`, and the labels `train_clean` and `validation_clean`.
The classifier is the usual ridge regression, with its penalty chosen on the validation events.
"""

import sys

import numpy as np
from aeon.transformations.collection.convolution_based import MiniRocket
from scipy.linalg import solve
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

PENALTIES = (1e4, 1e5, 1e6)


def main(inputs_file: str, scores_file: str) -> None:
    inputs = np.load(inputs_file)
    rocket, scaler = MiniRocket(random_state=0), StandardScaler(copy=False)
    train = scaler.fit_transform(rocket.fit_transform(inputs["train"][:, None]))
    validation, test = (
        scaler.transform(rocket.transform(inputs[split][:, None]))
        for split in ("validation", "test")
    )
    # One Gram matrix serves every penalty; RidgeCV would spend minutes on its eigenvectors.
    labels = inputs["train_clean"].astype(np.float32)
    gram, moments = train.T @ train, train.T @ (labels - labels.mean())
    identity = np.eye(len(gram), dtype=gram.dtype)
    weights = [solve(gram + p * identity, moments, assume_a="pos") for p in PENALTIES]
    aucs = [roc_auc_score(inputs["validation_clean"], validation @ w) for w in weights]
    print("validation AUC by penalty:", dict(zip(PENALTIES, aucs, strict=True)), file=sys.stderr)
    np.save(scores_file, test @ weights[np.argmax(aucs)])


if __name__ == "__main__":
    main(*sys.argv[1:])
