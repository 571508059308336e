"""Python imports this at start-up in every subprocess of the suite, since its folder is on PYTHONPATH."""

import network_guard

network_guard.install()
