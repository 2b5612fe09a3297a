"""Series that step by calendar months, seasons or years, which are not all equally long."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

import numpy as np

DAY = 86_400.0
_MONTH = 365.2425 / 12 * DAY


def months_in(step: float) -> int:
    """How many months a step of so many seconds is, in any calendar; 0 if no whole number."""
    count = round(step / _MONTH)
    return count if count > 0 and abs(step - count * _MONTH) <= 2.5 * DAY else 0


def _first_day(date: Any, ahead: int) -> Any:
    year, month = divmod(12 * date.year + date.month - 1 + ahead, 12)
    return date.replace(year=year, month=month + 1, day=1)


def _last_day(date: Any, ahead: int) -> Any:
    return _first_day(date, ahead + 1) - timedelta(days=1)


def _same_day(date: Any, ahead: int) -> Any:
    last = _last_day(date, ahead)
    return last.replace(day=min(date.day, last.day))


def _middle(date: Any, ahead: int) -> Any:
    midnight = date.replace(hour=0, minute=0, second=0, microsecond=0)
    first, following = _first_day(midnight, ahead), _first_day(midnight, ahead + 1)
    return first + (following - first) / 2


def following_months(history: np.ndarray, months: int, count: int) -> np.ndarray | None:
    """`count` dates, `months` apart, at the place in the month that those of `history` have.

    None if `history` steps by a fixed number of days, such as 30, and so drifts through the months.
    """
    dates = history.astype("M8[us]").tolist() if history.dtype.kind == "M" else list(history)
    last, recent = dates[-1], dates[-13:]

    def explains(rule: Callable[[Any, int], Any]) -> bool:
        back = (12 * (date.year - last.year) + date.month - last.month for date in recent)
        return [rule(last, ahead) for ahead in back] == recent

    rule = next(filter(explains, (_last_day, _middle, _same_day)), None)
    if rule is None and len(set(np.diff(recent))) == 1:
        return None
    following = [(rule or _same_day)(last, months * step) for step in range(1, count + 1)]
    return np.array(following, "M8[us]" if history.dtype.kind == "M" else object)
