"""All that is needed to build a learned codec, short of its weights. It needs no torch."""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from neft import plugins
from neft.channels.layout import Layout
from neft.channels.precoders import Precoders
from neft.errors import NeftError, unknown_name
from neft.modelfile import ModelFile
from neft.networks.architectures import ARCHITECTURES, BY_SUBBAND

FRONTS = ("antenna", "beam", "beam-delay")
DEFAULT_RATIO = 16
OVERSAMPLING = 4  # of the search for the strongest beam and delay
PHASE_BITS = 5


@dataclass(frozen=True)
class Blueprint:
    """A new network's comes from `design`, and a trained one's from `of`."""

    architecture: str  # one of ARCHITECTURES, or my_module:factory
    layout: Layout  # of the channels, even where the target is precoders
    numbers: int  # K: everything that is sent, the front end's share included
    aligned: bool = False
    taps: int | None = None  # delay taps kept in place of the subcarriers
    bits: int | None = None  # the budget that it is trained for
    early_taps: int = 0  # of `taps`, those that come before the first delay, or before the strongest
    front: str = "antenna"  # one of FRONTS
    target: Precoders | None = None
    network_options: dict[str, Any] = field(default_factory=dict)  # for the architecture's factory

    def __post_init__(self) -> None:
        if self.architecture not in ARCHITECTURES and not plugins.is_plugin(self.architecture):
            raise unknown_name("architecture", self.architecture, ARCHITECTURES)
        self._check_front()
        if self.codeword < 2:
            fewest = self.numbers - self.codeword + 2
            raise NeftError(f"That ratio leaves {self.numbers} numbers, and {fewest} are needed; lower it.")

    def _check_front(self) -> None:
        if self.front not in FRONTS:
            raise unknown_name("front end", self.front, FRONTS)
        if self.taps is not None and not 1 <= self.taps <= (most := self.input_layout.subcarriers):
            axis = "subbands" if self.target else "subcarriers"
            raise NeftError(f"--taps takes 1 to the {most} {axis}, not {self.taps}.")
        if self.layout.domain != "antenna" and (self.aligned or self.taps or self.centred):
            raise NeftError(
                "These channels are already in the angle–delay domain; drop --aligned, --taps and --front."
            )
        if self.aligned and (self.centred or self.target):
            other = "precoders" if self.target else f"--front {self.front}"
            raise NeftError(f"--aligned is for channels with --front antenna, not for {other}; drop it.")
        if self.taps and self.front == "beam":
            raise NeftError("--front beam keeps the subcarriers; with --taps, use --front beam-delay.")

    @classmethod
    def design(
        cls,
        architecture: str,
        layout: Layout,
        *,
        ratio: float | None = None,
        numbers: int | None = None,
        bits: int | None = None,
        aligned: bool = False,
        taps: int | None = None,
        front: str | None = None,
        target: Precoders | None = None,
        network_options: dict[str, Any] | None = None,
    ) -> Blueprint:
        """Choose what is not stated. K follows `ratio`, or else `numbers`, or else suits the `bits`."""
        if ratio is not None and not 1 <= ratio < math.inf:
            raise NeftError(f"--ratio must be 1 or more, not {ratio:g}.")
        if front is None:
            front = (
                "antenna"
                if not target
                else "beam"
                if architecture in BY_SUBBAND and not taps
                else "beam-delay"
            )
        # A delay between two taps leaks to both sides, and the strongest path need not be the first.
        early = max(1, taps // (8 if front == "antenna" else 4)) if taps and taps > 2 else 0
        roomy = 2 * layout.entries + 8
        draft = cls(
            architecture, layout, roomy, aligned, taps, bits, early, front, target, network_options or {}
        )
        reals = 2 * draft.input_layout.entries
        if ratio is not None or (numbers is None and bits is None):
            numbers = round(reals / (ratio or DEFAULT_RATIO))
        elif numbers is None:
            numbers = min(reals, draft.sides + max(4, draft._codeword_for_bits()))
        return replace(draft, numbers=numbers)

    def _codeword_for_bits(self) -> int:
        """A few clean paths do best with fine numbers, and clusters with many coarse ones."""
        left = (self.bits or 0) - sum(self.code_widths) - 24 * self.aligned
        if self.target:
            return left // 2
        return (left - 11) // (3 if self.centred else 6)  # the scale takes about 11 bits

    @property
    def input_layout(self) -> Layout:
        """Of what the front end takes: the channel, or with a target its rows [subband, layer, tx]."""
        return self.target.layout(self.layout) if self.target else self.layout

    @property
    def centred(self) -> bool:
        """Whether the network sees beams, with the strongest in the middle."""
        return self.front != "antenna"

    @property
    def code_widths(self) -> list[int]:
        """Bits of what centring sends: the beam across and up, the delay, the polarisation and the phase."""
        if not self.centred:
            return []
        # A precoder's phase is free in each subband, so it has no delay either.
        lengths = *self.layout.panel, 1 if self.target else self.layout.subcarriers
        shifts = [(OVERSAMPLING * length - 1).bit_length() for length in lengths if length > 1]
        return shifts + [1] * (self.layout.polarisations == 2) + [PHASE_BITS] * (not self.target)

    @property
    def sides(self) -> int:
        """The front end's share of the numbers."""
        return 2 * self.aligned + len(self.code_widths)

    @property
    def codeword(self) -> int:
        """The network's share of the numbers. Its length carries the scale."""
        return self.numbers - self.sides

    @property
    def aligned_antennas(self) -> int:
        """How many the aligner takes as one line: all, or each row of a dual-polarised array."""
        return self.layout.tx if self.layout.polarisations == 1 else self.layout.panel[0]

    @property
    def slices(self) -> int:
        """How many vectors across the array the network sees."""
        return (self.taps or self.input_layout.subcarriers) * self.input_layout.rx

    @property
    def image(self) -> tuple[int, int]:
        """Height and width of the network's input, as a rule multiples of 8. Antennas fill it row by row."""
        tx, rx, grid = self.layout.tx, self.input_layout.rx, self.layout.grid or self.layout.ports
        if self.architecture in BY_SUBBAND:
            return self.slices // rx, rx * tx
        if self.slices >= 8:
            width = tx
        elif grid and grid[0] % 8 == 0 and self.slices * tx >= 8 * grid[0]:
            width = grid[0]
        else:
            width = 2 ** round(math.log2(self.slices * tx) / 2)
        width = 8 * math.ceil(width / 8)
        return 8 * math.ceil(self.slices * math.ceil(tx / width) / 8), width

    @property
    def slice_length(self) -> int:
        """What one slice takes up of the image, with the padding that lets the next start a new row."""
        tx, width = self.layout.tx, self.image[1]
        return tx if self.architecture in BY_SUBBAND else width * math.ceil(tx / width)

    def same_input(self, other: Blueprint) -> bool:
        """Whether the two networks see the same image of a channel."""
        ours, theirs = (
            (
                each.input_layout.shape,
                each.image,
                each.target,
                each.front,
                each.aligned,
                each.taps,
                each.early_taps,
            )
            for each in (self, other)
        )
        return ours == theirs and bool(self.layout.ports) == bool(other.layout.ports)

    @property
    def summary(self) -> str:
        front = "aligned " * self.aligned + f"{self.front} " * self.centred
        taps = f" with {self.taps} taps" if self.taps else ""
        options = "".join(f", {name}={value}" for name, value in self.network_options.items())
        source = f"{self.target} of {self.layout}" if self.target else self.layout
        return f"{front}{self.architecture}{taps}{options} from {source} to {self.numbers} numbers"

    @property
    def settings(self) -> dict[str, Any]:
        """For the model file. The weights' hash covers them, so most are written only when set."""
        always = {
            name: getattr(self, name) for name in ("architecture", "numbers", "aligned", "taps", "bits")
        }
        when_set = {
            "early_taps": self.early_taps,
            "front": self.centred and self.front,
            "target": self.target and asdict(self.target),
            "network_options": self.network_options,
        }
        return always | {name: value for name, value in when_set.items() if value}

    @classmethod
    def from_settings(cls, layout: Layout, settings: dict[str, Any]) -> Blueprint:
        try:
            target: Any = settings.get("target") and Precoders(**settings["target"])
            return cls(layout=layout, **settings | {"target": target})
        except TypeError as error:
            raise NeftError(
                "This network has settings that this neft does not know; upgrade neft, or train it again."
            ) from error

    @classmethod
    def of(cls, model: ModelFile) -> Blueprint:
        return cls.from_settings(Layout.from_json(model.layout), model.settings)
