"""Time a default study under a secure sum against the open one, and count the bytes of both."""

import time

import numpy as np
import pandas as pd
from _common import write_table

from skfedfs.datasets import make_federated_multilabel
from skfedfs.federation import Federation, SecureSum
from skfedfs.model_selection import make_study

#: Clients, rows and columns.
CASES = [(5, 5000, 40), (50, 5000, 40), (50, 20_000, 100)]
REPEATS = 2


def measure(data, federation):
    """Return the processor seconds of all parties together, and the bytes in both directions."""
    start = time.process_time()
    study = make_study([6, 12, 24], federation=federation)
    study.fit(data.data, data.target, data.client_ids)
    sent = sum(record["bytes_up"] + record["bytes_down"] for record in study.history_)
    return time.process_time() - start, sent


def compare(n_clients, n_rows, n_columns):
    data = make_federated_multilabel(n_rows, n_columns, 5, n_clients=n_clients, random_state=0)
    pair = None, Federation(encryption=SecureSum())
    plain, hidden = np.min([[measure(data, each) for each in pair] for _ in range(REPEATS)], axis=0)
    return {
        "clients": n_clients,
        "rows × columns": f"{n_rows:,} × {n_columns}",
        "open, s": plain[0],
        "time, secure / open": hidden[0] / plain[0],
        "open, MB": plain[1] / 1e6,
        "bytes, secure / open": hidden[1] / plain[1],
    }


if __name__ == "__main__":
    table = pd.DataFrame([compare(*case) for case in CASES])
    write_table("speed_secure_sum", table, digits=2, index=False)
