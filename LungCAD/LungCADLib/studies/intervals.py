"""Exact 95% intervals for counts, as the cells of a report's table."""

from scipy import stats


def share(name: str, count: int, total: int) -> dict[str, float]:
    """Cells for `count` of `total`, with Clopper and Pearson's limits; none if `total` is 0."""
    if not total:
        return {}
    low, high = stats.binomtest(count, total).proportion_ci()
    return {name: count / total, f"{name}_low": float(low), f"{name}_high": float(high)}


def rate(name: str, count: int, scans: int) -> dict[str, float]:
    """`count` per scan under `name`, with Garwood's limits for a Poisson count."""
    low = stats.gamma.ppf(0.025, count) if count else 0.0
    high = stats.gamma.ppf(0.975, count + 1)
    return {name: count / scans, f"{name}_low": low / scans, f"{name}_high": high / scans}
