"""Python imports this at start-up in every subprocess of the suite, since its folder is on PYTHONPATH."""

import gc

import network_guard

network_guard.install()
# By default, a third of the time that Airflow or Beam takes to load goes into collections that find nothing.
gc.set_threshold(50_000)
