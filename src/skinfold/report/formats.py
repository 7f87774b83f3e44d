"""How numbers are written, in tables and in sentences."""

import pandas as pd


def count(number: float) -> str:
    return f"{number:,.0f}"


def decimal(value: float | None, places: int = 3) -> str:
    return "undefined" if pd.isna(value) else f"{value:z.{places}f}"


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def setting(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value).lower()


def p_value(p: float, equals: str = "") -> str:
    return "undefined" if pd.isna(p) else "< 0.001" if p < 0.001 else f"{equals}{p:.{3 if p < 0.1 else 2}f}"
