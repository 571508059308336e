"""Project ids and regions. Dataflow serves a made-up region as us-central1, so typos are caught here."""

import re

from dataflow_provider.core.errors import InvalidInputError
from dataflow_provider.core.values import shown, suggestion, text

_NUMBERS = {
    "africa": {"south": [1]},
    "asia": {"east": [1, 2], "northeast": [1, 2, 3], "south": [1, 2], "southeast": [1, 2]},
    "australia": {"southeast": [1, 2]},
    "europe": {"central": [2], "north": [1, 2], "southwest": [1], "west": [1, 2, 3, 4, 6, 8, 9, 10, 12]},
    "me": {"central": [1, 2], "west": [1]},
    "northamerica": {"northeast": [1, 2], "south": [1]},
    "southamerica": {"east": [1], "west": [1]},
    "us": {"central": [1], "east": [1, 4, 5], "south": [1], "west": [1, 2, 3, 4]},
}
_KNOWN = [f"{area}-{side}{n}" for area, sides in _NUMBERS.items() for side, ns in sides.items() for n in ns]
_OTHER_CLOUDS_AREAS = {
    "af": "africa",
    "ap": "asia",
    "au": "australia",
    "ca": "northamerica",
    "eu": "europe",
    "na": "northamerica",
    "sa": "southamerica",
}
_COMPASS = re.compile(r"central|(north|south)?(east|west)?")
_REGION = re.compile(r"([a-z]+)-([a-z]+)([1-9]\d?)")


def region(value: object) -> str:
    name = text(value).lower()
    if zone := re.fullmatch(r"([a-z]+-[a-z]+\d+)-?[a-z]", name):
        raise InvalidInputError(f"is the zone {name}. Give its region, {zone[1]}.")
    parts = _REGION.fullmatch(name)
    if parts and _follows_the_pattern(parts[1], parts[2], int(parts[3])):
        return name
    area, _, rest = name.partition("-")
    is_misnamed = area in _OTHER_CLOUDS_AREAS
    spelt_out = f"{_OTHER_CLOUDS_AREAS[area]}-{rest}" if is_misnamed else name
    near = suggestion(spelt_out, _KNOWN, cutoff=0.85 if parts and not is_misnamed else 0.6)
    if near or is_misnamed or not parts:
        raise InvalidInputError(f"is {shown(name)}, which is not a region like us-central1.{near}")
    return name


def is_region(value: object) -> bool:
    """BigQuery's locations "US" and "EU" are not."""
    return bool(_REGION.fullmatch(str(value).strip().lower()))


def _follows_the_pattern(area: str, side: str, number: int) -> bool:
    """Whether Google could name its next region so. us-central2 could be one; us-central11 is a slip."""
    if area not in _NUMBERS or not _COMPASS.fullmatch(side):
        return False
    return number <= max(_NUMBERS[area].get(side, [0])) + 5


def project_id(value: object) -> str:
    name = text(str(value) if type(value) is int else value)
    if not re.fullmatch(r"[a-z0-9][-a-z0-9.:]{0,99}", name):
        raise InvalidInputError(
            "must be a project's id, such as my-project-123, not its display name or a URL. "
            "The console shows the id on the project's dashboard."
        )
    return name
