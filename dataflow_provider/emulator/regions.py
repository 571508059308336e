"""Which region serves a request."""

DEFAULT_REGION = "us-central1"

_AREAS = {
    "africa": "south1",
    "asia": "east1 east2 northeast1 northeast2 northeast3 south1 south2 southeast1 southeast2",
    "australia": "southeast1 southeast2",
    "europe": "central2 north1 north2 southwest1 west1 west2 west3 west4 west6 west8 west9 west10 west12",
    "me": "central1 central2 west1",
    "northamerica": "northeast1 northeast2 south1",
    "southamerica": "east1 west1",
    "us": "central1 east1 east4 east5 south1 west1 west2 west3 west4",
}
_REGIONS = {f"{area}-{name}" for area, names in _AREAS.items() for name in names.split()}


def serving_region(asked: str) -> str:
    """The service does not reject a made-up region: it answers as us-central1."""
    return asked if asked in _REGIONS else DEFAULT_REGION
