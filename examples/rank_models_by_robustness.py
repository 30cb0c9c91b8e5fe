"""Which of several equally accurate models keeps its accuracy when stored bits flip?"""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from sklearn_noisy.encoding import FixedPointEncoder
from sklearn_noisy.metrics import make_noise_scorer, noise_loss_report
from sklearn_noisy.robustness import NoiseAwareLinearModel

EPS = 0.05

data = load_breast_cancer()
X_train, X_test, y_train, y_test = train_test_split(data.data, data.target, random_state=0)
storage = FixedPointEncoder(n_bits=8).fit(data.data)
logistic = make_pipeline(StandardScaler(), LogisticRegression())
models = {
    "logistic regression": logistic,
    "logistic, adapted": NoiseAwareLinearModel(logistic, eps=EPS, adapt=True, storage=storage),
    "linear SVM": make_pipeline(StandardScaler(), LinearSVC()),
    "naive Bayes": GaussianNB(),
    "decision tree": DecisionTreeClassifier(random_state=0),
    "random forest": RandomForestClassifier(random_state=0),
}

scorer, lines = make_noise_scorer(EPS, storage=storage), []
for name, model in models.items():
    model.fit(X_train, y_train)
    report = noise_loss_report(model, X_test, EPS, storage=storage)
    clean, noisy = model.score(X_test, y_test), scorer(model, X_test, y_test)
    weakest = data.feature_names[np.argmax(report.sensitivity)]
    line = f"{name:20}{clean:6.3f}{noisy:7.3f}{report.mean:9.3f}  {report.method:9}{weakest}"
    lines.append((noisy, line))

print(f"Accuracy with 8 bits a measurement, each flipping with probability {EPS}")
print(f"{'':20} clean  noisy  changes  method   most sensitive to")
for _, line in sorted(lines, reverse=True):
    print(line)
