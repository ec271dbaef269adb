"""Learning appeal from clicks that also depend on where the item was shown.

With examination e at the row's position, a click has probability e p, and the model is of p alone.
A row is learned with weight e and label y / e, so its gradient is e p - y, which averages zero just where
p is the true appeal. An offset of ln e on the log-odds would be right only for small rates.
"""

import numpy as np

from clickwise.data import values
from clickwise.data.batch import Batch
from clickwise.features.rows import Rows
from clickwise.features.schema import Roles


def looks(batch: Batch, roles: Roles) -> np.ndarray:
    """Each row's examination. A position that the curve lacks is rejected."""
    name, curve = str(roles.position), dict(roles.examination)
    cells, codes = values.distinct(batch.column(name))
    found = np.array([curve.get(values.cell_text(cell) or "", np.nan) for cell in cells], np.float32)[codes]
    if (unknown := np.isnan(found)).any():
        batch.reject(unknown, name, "the examination curve has no such position")
        found[unknown] = 1.0
    return found


def by_appeal(rows: Rows, batch: Batch, roles: Roles) -> Rows:
    """The rows as a model of appeal learns them."""
    if not roles.position:
        return rows
    seen = looks(batch, roles)
    return rows._replace(
        labels=rows.labels / seen, weights=rows.weights * seen if len(rows.weights) else seen
    )


def as_shown(appeal: np.ndarray, batch: Batch, roles: Roles) -> np.ndarray:
    """The probability of a click at each row's own position, which is what its label can judge."""
    return np.minimum(appeal * looks(batch, roles), 1.0 - 1e-15) if roles.position else appeal
