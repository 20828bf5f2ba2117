"""Counts a period's decisions by reviewer, tool and rule."""

from collections import Counter
from dataclasses import dataclass, field

from interlock.audit.oversight import cases
from interlock.audit.oversight.cases import By, Group, Tag
from interlock.audit.oversight.periods import Period


@dataclass
class Tally:
    group: Group
    counts: Counter[Tag] = field(default_factory=Counter)
    # How often each time from seeing to deciding came up. Two digits keep this small.
    times: Counter[float] = field(default_factory=Counter)

    @property
    def median_seconds(self) -> float | None:
        """Of an even number of times, the lower of the two in the middle."""
        passed, total = 0, self.times.total()
        for seconds in sorted(self.times):
            passed += self.times[seconds]
            if 2 * passed >= total:
                return seconds
        return None

    def share(self, tag: Tag) -> float | None:
        """Of what people or their grants decided."""
        decided = self.counts[Tag.DECIDED]
        return self.counts[tag] / decided if decided else None


@dataclass
class Figures:
    tallies: dict[Group, Tally]
    # The first entry among those counted that differs from its own hash.
    damaged: int | None = None

    @property
    def whole(self) -> Tally:
        return self.tallies[Group(By.ALL)]

    def by(self, by: By) -> list[Tally]:
        """The busiest first."""
        found = [tally for group, tally in self.tallies.items() if group.by == by]
        return sorted(found, key=lambda each: (-each.counts[Tag.REVIEWS], each.group.name))


def of(period: Period) -> Figures:
    found = Figures({Group(By.ALL): Tally(Group(By.ALL))})
    for case in cases.within(period):
        if found.damaged is None and case.row.damaged:
            found.damaged = case.row.damaged.seq
        for group in case.groups:
            tally = found.tallies.setdefault(group, Tally(group))
            tally.counts.update(case.tags_in(group))
            times = cases.seconds_of(case.acts_in(group))
            tally.times.update(float(f"{seconds:.2g}") for seconds in times)
    return found
