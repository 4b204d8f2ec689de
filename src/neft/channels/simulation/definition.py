"""The keys of a scenario file, with their defaults and limits."""

import copy
import tomllib
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from neft.channels.layout import LIMITS, LOWEST_CARRIER
from neft.errors import NeftError, unknown_name

MAX_SCATTERERS = 1_000
MAX_REPORTS = 1_000_000


def _ascending(pair: list[float]) -> list[float]:
    if len(pair) != 2 or pair[0] > pair[1]:
        raise ValueError("it should be [lowest, highest]")
    return pair


type Interval[Number] = Annotated[list[Number], AfterValidator(_ascending)]
Degrees = Interval[Annotated[float, Field(ge=-360, le=360)]]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class Band(_Table):
    carrier: float = Field(default=28e9, ge=LOWEST_CARRIER, le=1e13)
    subcarriers: int = Field(default=1, ge=1, le=LIMITS["subcarriers"])
    subcarrier_spacing: float | None = Field(default=None, gt=0, le=1e13)
    unused_subcarriers: str | list[int] | None = None
    subbands: int | None = Field(default=None, ge=1, le=LIMITS["subcarriers"])
    synchronised: bool = True


class Array(_Table):
    antennas: int | str = 1024
    position_unit: str | None = None
    ports: str | None = None
    polarisations: Literal[1, 2] | None = None
    spacing: float | list[float] | None = None
    elements_per_port: int = Field(default=1, ge=1, le=64)
    origin: Literal["centre", "first"] = "centre"
    gain_error_db: float = Field(default=0, ge=0, le=20)
    phase_error_deg: float = Field(default=0, ge=0, le=360)
    error_seed: int = 0


class Region(_Table):
    """Where the sources of waves stand, and how the array sees them."""

    range: Interval[Annotated[float, Field(ge=1e-6, le=1e6)]] = [0.05, 0.5]
    range_unit: Literal["rayleigh", "aperture", "metre"] = "rayleigh"
    azimuth_deg: Degrees = [-60, 60]
    elevation_deg: Interval[Annotated[float, Field(ge=-90, le=90)]] = [0, 0]
    far_share: float = Field(default=0, ge=0, le=1)
    visible: Interval[Annotated[float, Field(gt=0, le=1)]] = [1, 1]


class Users(Region):
    antennas: int = Field(default=1, ge=1, le=LIMITS["rx"])
    orientation_deg: Degrees = [0, 360]
    heading_deg: Degrees = [0, 360]


class Scatterers(Region):
    count: int = Field(default=0, ge=0, le=MAX_SCATTERERS)
    rician_db: float = Field(default=0, le=200)  # -inf leaves no line of sight


class Clusters(_Table):
    """A model of TR 38.901, which places the users and their scatterers itself."""

    model: Literal["uma", "umi", "cdl-a", "cdl-b", "cdl-c", "cdl-d", "cdl-e"]
    site_distance: float = Field(default=200, ge=100, le=5000)  # m
    indoor_share: float = Field(default=0.8, ge=0, le=1)
    delay_spread: float = Field(default=300e-9, gt=0, le=1e-4)  # s
    near_field: bool = False
    partly_visible: bool = False
    user_polarisations: Literal[1, 2] | None = None

    @property
    def is_delay_line(self) -> bool:
        return self.model.startswith("cdl")


class Motion(_Table):
    speed: float = Field(default=3, ge=0, le=1e5)  # km/h
    interval: float = Field(default=5e-3, gt=0, le=3600)  # s
    reports: int = Field(default=20, ge=1, le=MAX_REPORTS)

    @property
    def stride(self) -> float:
        """Metres from one report to the next."""
        return self.speed / 3.6 * self.interval


class Definition(_Table):
    band: Band = Band()
    array: Array = Array()
    users: Users = Users()
    scatterers: Scatterers = Scatterers()
    tr38901: Clusters | None = None
    motion: Motion | None = None


TABLES: dict[str, type[_Table]] = {
    "band": Band,
    "array": Array,
    "users": Users,
    "scatterers": Scatterers,
    "tr38901": Clusters,
    "motion": Motion,
}


def parse_tables(text: str, name: str) -> dict[str, Any]:
    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise NeftError(f"{name} is not valid TOML: {error}.") from error
    if not tables:
        raise NeftError(f"{name} is empty; start from a copy of a preset.")
    return tables


def check_definition(tables: dict[str, Any], name: str, overrides: dict[tuple[str, str], Any]) -> Definition:
    """Check a file's `tables`, after setting each (table, key) of `overrides`."""
    tables = copy.deepcopy(tables)
    for (table, key), value in overrides.items():
        if isinstance(tables.setdefault(table, {}), dict):
            tables[table][key] = value
    try:
        definition = Definition.model_validate(tables)
    except ValidationError as error:
        raise NeftError(f"Scenario {name}: {_explain(error.errors()[0])}") from error
    for conflict in _conflicts(definition):
        raise NeftError(f"Scenario {name}: {conflict}.")
    return definition


def _conflicts(definition: Definition) -> Iterator[str]:
    """What is wrong with keys that are each right alone."""
    given = {f"{table}.{key}" for table, keys in definition if keys for key in keys.model_fields_set}
    for key in sorted(given):
        if reason := _why_unused(key, definition):
            yield f"{key} would have no effect, as {reason}"
    for table in ("users", "scatterers"):
        if (f"{table}.range" in given) != (f"{table}.range_unit" in given):
            yield f'give {table}.range together with range_unit = "metre", "aperture" or "rayleigh"'
    if definition.scatterers.model_fields_set and "scatterers.count" not in given:
        yield "[scatterers] does not say how many there are; add scatterers.count"
    if {"array.antennas", "array.ports"} <= given:
        yield "give array.antennas or array.ports, not both"
    if clusters := definition.tr38901:
        if definition.users.antennas % (clusters.user_polarisations or 1):
            yield "two polarisations need an even number of user antennas; see tr38901.user_polarisations"
        if not 0.5e9 <= definition.band.carrier <= 100e9:
            yield "TR 38.901 holds from 0.5 to 100 GHz; change the carrier"


def _why_unused(key: str, definition: Definition) -> str | None:
    clusters, (table, name) = definition.tr38901, key.split(".")
    if key == "array.elements_per_port" and not (clusters and definition.array.ports):
        return "it is for the array.ports of a TR 38.901 model; drop it"
    if not clusters:
        return (
            "the users stand still; add motion.speed"
            if name == "heading_deg" and not definition.motion
            else None
        )
    if (
        table == "scatterers"
        or (table == "users" and name != "antennas")
        or name in ("origin", "synchronised")
    ):
        return "[tr38901] lays out the users and their paths; drop it"
    for_cells = name in ("site_distance", "indoor_share", "near_field", "partly_visible")
    if for_cells if clusters.is_delay_line else name == "delay_spread":
        return f"{clusters.model} does not take it; drop it"
    return None


def _explain(fault: Any) -> str:
    key = ".".join(fault["loc"][:2])
    if fault["type"] == "model_type":
        return f"{key} is a table; write [{key}] on a line of its own, with its keys below."
    if fault["type"] == "missing":
        return f"{key} is missing; add it."
    if fault["type"] != "extra_forbidden":
        reason = fault["msg"].removeprefix("Value error, ").replace("Input", "it")
        return f"{key} cannot be {fault['input']!r}; {reason}."
    known = [f"{table}.{field}" for table, kind in TABLES.items() for field in kind.model_fields]
    homes = [full for full in known if full.endswith(f".{fault['loc'][-1]}")]
    if homes:
        return f"Key {key!r} is in the wrong table. Did you mean {' or '.join(homes)}?"
    return str(unknown_name("key", key, [*Definition.model_fields, *known]))
