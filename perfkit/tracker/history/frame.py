"""A history as a pandas frame."""

import numpy as np
import pandas as pd

from perfkit.tracker.history.series import History
from perfkit.tracker.storage.records import SeriesKey


def as_frame(history: History) -> pd.DataFrame:
    """One row a finite value, each series oldest first."""
    series = history.series
    owners = np.repeat(np.arange(len(series)), [len(each.values) for each in series])
    positions = np.concatenate([np.empty(0, np.int32), *(each.positions for each in series)])
    dates = np.array([commit.date for commit in history.commits], np.float64)
    keys = pd.DataFrame([each.key for each in series], columns=list(SeriesKey._fields))
    frame = keys.take(owners).reset_index(drop=True)
    frame["commit"] = pd.Index([commit.hash for commit in history.commits]).take(positions)
    frame["date"] = pd.to_datetime(dates, unit="s", utc=True, errors="coerce").take(positions)
    frame["value"] = np.concatenate([np.empty(0), *(each.values for each in series)])
    frame["unit"] = pd.Index([each.unit for each in series]).take(owners)
    return frame
