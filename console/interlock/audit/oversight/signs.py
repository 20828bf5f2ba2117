"""Signs that a reviewer approves without reading. Each is a reason to look, and proves nothing."""

from dataclasses import dataclass

from interlock.audit.oversight.cases import QUICK_SECONDS, By, Tag
from interlock.audit.oversight.figures import Figures


@dataclass(frozen=True, kw_only=True)
class Sign:
    """It shows once `tag` makes up `percent` of at least `fewest` decisions that are `among`."""

    title: str
    tag: Tag
    among: tuple[Tag, ...]
    fewest: int
    percent: int
    # What they are, and what is said of those that count.
    of: str
    counted: str

    @property
    def threshold(self) -> str:
        if not self.percent:
            return f"One or more {self.of} {self.counted}."
        return f"{self.percent}% or more of at least {self.fewest} {self.of} {self.counted}."


SIGNS = (
    Sign(
        title="Quick on an irreversible call",
        tag=Tag.QUICK_IRREVERSIBLE,
        among=(Tag.TIMED,),
        fewest=1,
        percent=0,
        counted=f"came in under {QUICK_SECONDS} s",
        of="approvals of an irreversible call",
    ),
    Sign(
        title="Mostly quick",
        tag=Tag.QUICK,
        among=(Tag.TIMED,),
        fewest=10,
        percent=50,
        counted=f"came in under {QUICK_SECONDS} s",
        of="approvals on a card",
    ),
    Sign(
        title="Mostly without the card",
        tag=Tag.BLIND,
        among=(Tag.TIMED, Tag.BLIND),
        fewest=10,
        percent=50,
        counted="came with no card shown",
        of="approvals",
    ),
    Sign(
        title="Hardly ever objects",
        tag=Tag.UNCHANGED,
        among=(Tag.JUDGED,),
        fewest=30,
        percent=98,
        counted="were approved unchanged",
        of="calls",
    ),
)


@dataclass(frozen=True)
class Finding:
    sign: Sign
    reviewer: str
    count: int
    total: int

    @property
    def words(self) -> str:
        if not self.sign.percent:
            return f"{self.count:,} of their {self.sign.of} {self.sign.counted}"
        return f"{self.count:,} of {self.total:,} {self.sign.of} {self.sign.counted}"


def among(figures: Figures) -> list[Finding]:
    found = []
    for sign in SIGNS:
        for tally in figures.by(By.REVIEWER):
            count, total = tally.counts[sign.tag], sum(tally.counts[tag] for tag in sign.among)
            if count and total >= sign.fewest and 100 * count >= sign.percent * total:
                found.append(Finding(sign, tally.group.name, count, total))
    return found
