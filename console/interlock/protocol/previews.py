"""What a tool's `preview` function has said that a call would change."""

from dataclasses import dataclass

from interlock.protocol.values import Json

# A card waits this long for it.
SECONDS = 5
# As JSON. A longer one is left out whole: a cut could pass through a masked value, which no search
# would then find.
MOST_CHARACTERS = 100_000


@dataclass(frozen=True)
class Previewed:
    """It has a `problem` if the function gave no usable answer."""

    value: Json = None
    problem: str = ""


TOO_SLOW = Previewed(problem=f"It took more than {SECONDS} s, and was stopped.")
NO_ANSWER = Previewed(problem="A preview function held its process up or ended it.")
