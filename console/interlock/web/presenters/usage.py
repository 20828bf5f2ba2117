"""Money in words, and the Usage page's periods and charts."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

from django import template
from django.utils import dateformat, timezone

from interlock.governance.rules import versions
from interlock.models import Run
from interlock.protocol import prices
from interlock.runs import usage
from interlock.runs.usage import By, Total

register = template.Library()
# Of a chart's 100 units of height, so that a little use is told from none.
_SHORTEST_BAR = 2


@register.filter
def cost(total: Total) -> str:
    return _cost(total.costs, total.unpriced_tokens)


@register.simple_tag
def run_cost(run: Run) -> str:
    return _cost({run.currency: run.cost} if run.currency else {}, run.unpriced_tokens)


@register.simple_tag
def currency_of(agent: str) -> str:
    return versions.of_agent(agent).policy.prices.currency


@register.inclusion_tag("runs/usage.html")
def run_usage(run: Run) -> dict[str, object]:
    return {"run": run, "by_model": usage.of_run(run), "budget": run.limits.cost}


def _cost(costs: Mapping[str, Decimal], unpriced_tokens: int) -> str:
    parts = [prices.words(amount, currency) for currency, amount in costs.items()]
    if unpriced_tokens:
        parts.append("unpriced")
    return " + ".join(parts)


@dataclass(frozen=True)
class Period:
    label: str
    unit: By
    length: int

    def starts(self) -> list[date]:
        """Of its hours, days or months. The last is the present one."""
        back = list(reversed(range(self.length)))
        if self.unit == By.HOUR:
            hour = timezone.now().astimezone(UTC).replace(minute=0, second=0, microsecond=0)
            return [hour - timedelta(hours=each) for each in back]
        today = timezone.localdate()
        if self.unit == By.DAY:
            return [today - timedelta(each) for each in back]
        months = (divmod(today.year * 12 + today.month - 1 - each, 12) for each in back)
        return [date(year, month + 1, 1) for year, month in months]

    def name_of(self, start: date) -> str:
        if isinstance(start, datetime):
            return dateformat.format(timezone.localtime(start), "j M, H:i")
        return dateformat.format(start, "j M" if self.unit == By.DAY else "M Y")


PERIODS = {
    "24h": Period("24 hours", By.HOUR, 24),
    "7d": Period("7 days", By.DAY, 7),
    "30d": Period("30 days", By.DAY, 30),
    "90d": Period("90 days", By.DAY, 90),
    "12m": Period("12 months", By.MONTH, 12),
}


def moment_of(start: date) -> datetime:
    if isinstance(start, datetime):
        return start
    return timezone.make_aware(datetime.combine(start, time()))


@dataclass(frozen=True)
class Bar:
    title: str
    # From the bottom up: a style, where the part starts, and its height.
    parts: list[tuple[str, float, float]]


@dataclass(frozen=True)
class Chart:
    title: str
    bars: list[Bar]
    highest: str
    # Styles, with their meanings.
    legend: dict[str, str]


def charts(series: list[tuple[str, Total]], whole: Total) -> list[Chart]:
    """One of tokens, and one for each currency."""
    return [_tokens(series, whole), *(_money(series, whole, each) for each in whole.costs)]


def _tokens(series: list[tuple[str, Total]], whole: Total) -> Chart:
    most = max(total.tokens for _, total in series)
    bars = []
    for name, total in series:
        counts = {
            "input": total.input_tokens,
            "output": total.output_tokens,
            "other": total.unsplit_tokens,
        }
        title = f"{name}: {total.tokens:,} tokens"
        bars.append(Bar(title, _stacked({key: count / most for key, count in counts.items()})))
    legend = {"input": "Input", "output": "Output"}
    if whole.unsplit_tokens:
        legend["other"] = "Not split"
    return Chart("Tokens", bars, f"{most:,}", legend)


def _money(series: list[tuple[str, Total]], whole: Total, currency: str) -> Chart:
    most = max(total.costs.get(currency, Decimal(0)) for _, total in series)
    bars = []
    for name, total in series:
        amount = total.costs.get(currency, 0)
        parts = _stacked({"input": float(amount / most) if amount else 0})
        if total.unpriced_tokens:
            parts.append(("unpriced", sum(height for *_, height in parts) + 1, 4))
        bars.append(Bar(f"{name}: {cost(total) or 'nothing used'}", parts))
    legend = {"unpriced": "Also unpriced tokens"} if whole.unpriced_tokens else {}
    return Chart("Cost", bars, _cost({currency: most}, whole.unpriced_tokens), legend)


def _stacked(shares: dict[str, float]) -> list[tuple[str, float, float]]:
    parts, bottom = [], 0.0
    for style, share in shares.items():
        if share:
            height = round(max(100 * share, _SHORTEST_BAR), 1)
            parts.append((style, round(bottom, 1), height))
            bottom += height
    return parts
