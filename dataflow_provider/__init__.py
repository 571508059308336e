"""An Apache Airflow provider for Google Cloud Dataflow."""

__version__ = "0.2.0"
