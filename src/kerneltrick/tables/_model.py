"""A model that takes a table as it is."""

import contextlib
import re
from dataclasses import asdict, dataclass, field, replace

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if

from kerneltrick._core.formats.pickles import check_version, versioned
from kerneltrick._core.runtime.arrays import Array, Data, Matrix
from kerneltrick._core.runtime.public import public
from kerneltrick._core.runtime.records import Record
from kerneltrick.kernels import Kernel
from kerneltrick.svm._base import BaseSVM, state_of
from kerneltrick.tables._columns import Column
from kerneltrick.tables._encoding import CODERS, Coder, Standardised, encoded
from kerneltrick.tables._reading.source import Reading, Source
from kerneltrick.tables._reading.spelling import cell_text
from kerneltrick.tables._reading.table import Table
from kerneltrick.tables._schema import Schema

OUTLIER_LABELS = "inlier", "outlier"
_PLAIN_FIELDS = "target_scale", "class_factors", "first_index", "summary"


@public("kerneltrick.tables")
@dataclass(eq=False)
class TableModel:
    """What `kerneltrick fit` makes: the columns' types, their encoding and an SVM.

    Its methods take a data frame, whose columns are matched by name, or by position if the
    training table had no header. A model of LIBSVM text takes the matrix of `read_libsvm`.

    Attributes
    ----------
    estimator : SVC, SVR or OneClassSVM
        Fitted on `transform(X)`. Its classes are positions in `classes_`, and its target is
        standardised.
    summary : dict
        What `kerneltrick inspect --json` prints about the fit and its score.
    """

    schema: Schema = field(repr=False)
    coders: list[Coder] = field(repr=False)
    estimator: BaseEstimator
    target_scale: tuple[float, float] = field(default=(0.0, 1.0), repr=False)
    """The target is the first, plus the second times the estimator's prediction."""
    class_factors: Array | None = field(default=None, repr=False)
    """The class with most probability times this is predicted. Without it, the vote decides."""
    first_index: int = field(default=1, repr=False)
    """The index in LIBSVM text of a matrix's column 0."""
    summary: Record = field(default_factory=dict, repr=False)

    def __getstate__(self) -> Record:
        fields = {"schema", "coders", *_PLAIN_FIELDS}
        rest = {name: value for name, value in vars(self).items() if name not in fields}
        return {**rest, "_state": versioned(table_record(self))}

    def __setstate__(self, state: Record) -> None:
        vars(self).update(state)
        record = vars(self).pop("_state", None)
        if record is not None:
            check_version(record)
            vars(self).update(vars(table_from(record, self.estimator)))

    @classmethod
    def around(cls, model: BaseEstimator) -> "TableModel":
        """An estimator or a search, taking numeric columns as they are.

        :meta private:
        """
        model = getattr(model, "best_estimator_", model)
        machine, labels = state_of(model).machine, getattr(model, "classes_", ())
        kernel = machine.kernel
        is_plain = isinstance(kernel, Kernel) and not (machine.is_open or kernel.takes_text)
        if not is_plain or (is_regressor(model) and machine.terms.sums > 1):
            raise ValueError(
                "This model's kernel, input or several targets need Python: see kerneltrick.load."
            )
        if is_classifier(model):
            task = "classification"
        else:
            task = "regression" if is_regressor(model) else "outliers"
        names = getattr(model, "feature_names_in_", range(1, model.n_features_in_ + 1))
        target = Column("", "category" if len(labels) else "number", list(map(cell_text, labels)))
        columns = [Column(str(name), "number") for name in names]
        schema = Schema(task, columns, target, None, hasattr(model, "feature_names_in_"))
        vars(model).pop("feature_names_in_", None)
        return cls(schema, [Standardised(np.nan, 0.0, 1.0, False)] * len(columns), model)

    @property
    def labels(self) -> list[str]:
        """The classes as the training table spelled them."""
        target = self.schema.target
        return (
            list(OUTLIER_LABELS)
            if self.schema.task == "outliers" or not target
            else target.categories
        )

    @property
    def classes_(self) -> Array:
        """The labels, as numbers or booleans if they all spell those."""
        if self.schema.task != "classification":
            raise AttributeError("Only a classifier has classes_.")
        labels = self.labels
        if [label.lower() for label in labels] == ["false", "true"]:
            return np.array([False, True])
        for kind in int, float:
            with contextlib.suppress(ValueError):
                if not any(re.search(r"^[-+]?0\d|[^-+.\d]", label) for label in labels):
                    return np.array([kind(label) for label in labels])
        return np.array(labels, object)

    @property
    def feature_names_in_(self) -> Array:
        """The columns that the model uses."""
        return np.array([column.name for column in self.schema.used], object)

    @property
    def is_tilted(self) -> bool:
        """Whether a class can be predicted without being the most probable.

        :meta private:
        """
        return self.class_factors is not None and bool(np.ptp(self.class_factors))

    def source(self, name: str, reading: Reading | None = None) -> Source:
        """A new table, to be read as the training table was, unless it shows otherwise.

        :meta private:
        """
        schema, reading = self.schema, reading or Reading()
        trained = replace(schema.reading or Reading(), header=schema.has_header)
        reading = replace(reading, gaps=[*reading.gaps, *trained.gaps])
        if reading.totals is None:
            reading.totals = trained.totals
        names = [column.name for column in schema.used] if schema.has_header else []
        return Source(name, reading, trained, names)

    def values(self, table: Table) -> list[Matrix]:
        """Each used column's numbers or codes.

        :meta private:
        """
        positions, values = self.schema.positions(table), []
        for column, coder in zip(self.schema.used, self.coders, strict=True):
            values.append(column.values(table, positions[column.name]))
            if np.isnan(getattr(coder, "fill", 0)):
                problem = "is not a number, and this model cannot fill gaps."
                table.check(positions[column.name], np.isnan(np.asarray(values[-1])), problem)
        return values

    def outputs(self, X: Matrix) -> tuple[Array, Array]:
        """From encoded rows: label codes or numbers, and any probabilities or outlier scores.

        :meta private:
        """
        model, task = self.estimator, self.schema.task
        if task == "regression":
            centre, scale = self.target_scale
            return centre + scale * model.predict(X), np.empty((X.shape[0], 0))
        if task == "outliers":
            scores = model.decision_function(X)
            return (scores <= 0).astype(np.int64), scores[:, None]
        if self.class_factors is None:
            shares = (
                model.predict_proba(X)
                if hasattr(model, "predict_proba")
                else np.empty((X.shape[0], 0))
            )
            return model.classes_.searchsorted(model.predict(X)), shares
        shares = np.zeros((X.shape[0], len(self.labels)))
        # Training may have lacked some classes. An estimator from Python has them all, by name.
        is_whole = len(model.classes_) == len(self.labels)
        shares[:, slice(None) if is_whole else model.classes_] = model.predict_proba(X)
        return (shares * self.class_factors).argmax(axis=1), shares

    def transform(self, X: Data) -> Matrix:
        """The imputed, encoded and scaled rows that `estimator` takes.

        Parameters
        ----------
        X : data frame of shape (n, columns), or a sparse matrix for a model of LIBSVM text
            With the training table's columns. Others are ignored.

        Returns
        -------
        ndarray or CSR matrix of shape (n, features)
        """
        if not self.schema.is_sparse:
            return encoded(self.coders, self.values(Table.of(X, self.source("X"))))
        X = sparse.csr_array(X, dtype=float).sorted_indices()
        entries = X.data, X.indices + self.first_index, X.indptr
        matrix = sparse.csr_array(entries, (X.shape[0], X.shape[1] + 1))
        return encoded(self.coders, self.values(Table(Source("X"), [], np.empty(0), matrix)))

    def predict(self, X: Data) -> Array:
        """Predict the target of each row.

        Parameters
        ----------
        X : data frame of shape (n, columns)
            As for `transform`.

        Returns
        -------
        ndarray of shape (n,)
            Labels or numbers; for outliers, 1 inside the frontier and -1 outside.
        """
        predicted, task = self.outputs(self.transform(X))[0], self.schema.task
        if task == "classification":
            return self.classes_[predicted]
        return 1 - 2 * predicted if task == "outliers" else predicted

    @available_if(lambda model: model.schema.task == "classification")
    def predict_proba(self, X: Data) -> Array:
        """A classifier's probability of each class.

        Parameters
        ----------
        X : data frame of shape (n, columns)
            As for `transform`.

        Returns
        -------
        ndarray of shape (n, classes)
            In the order of `classes_`.
        """
        return self.outputs(self.transform(X))[1]

    @available_if(lambda model: hasattr(model.estimator, "decision_function"))
    def decision_function(self, X: Data) -> Array:
        """The decision values of a classifier, or of the frontier around inliers.

        Parameters
        ----------
        X : data frame of shape (n, columns)
            As for `transform`.

        Returns
        -------
        ndarray of shape (n,), or (n, classes) for three or more
        """
        return self.estimator.decision_function(self.transform(X))

    def score(self, X: Data, y: Data) -> float:
        """Accuracy, or for regression R².

        Parameters
        ----------
        X : data frame of shape (n, columns)
            As for `transform`.
        y : array-like of shape (n,)
            The true labels or targets. Rows where it is missing do not count.

        Returns
        -------
        float
        """
        predicted = self.outputs(self.transform(X))[0]
        if self.schema.task == "outliers":
            return float(np.mean(1 - 2 * predicted == np.asarray(y)))
        table = Table.of(np.asarray(y, object).reshape(len(predicted), 1), self.source("y"))
        actual, is_known = self.schema.targets(table, 0)
        if self.schema.task == "regression":
            return float(r2_score(actual[is_known], predicted[is_known]))
        return float(np.mean((actual == predicted)[is_known]))


def table_record(model: TableModel) -> Record:
    """All but the estimator, as the plain data that a model file and a pickle hold."""
    return {
        **asdict(model.schema),
        "coders": [asdict(coder) for coder in model.coders],
        **{name: getattr(model, name) for name in _PLAIN_FIELDS},
    }


def table_from(record: Record, estimator: BaseSVM) -> TableModel:
    schema = Schema(
        task=record["task"],
        columns=[Column(**column) for column in record["columns"]],
        target=None if record["target"] is None else Column(**record["target"]),
        target_position=record["target_position"],
        has_header=bool(record["has_header"]),
        reading=Reading(**record.get("reading") or {}),  # Format version 1 has none.
    )
    coded = zip(schema.used, record["coders"], strict=True)
    coders = [CODERS[column.kind](**fields) for column, fields in coded]
    return TableModel(schema, coders, estimator, **{name: record[name] for name in _PLAIN_FIELDS})
