"""`make chaos`: a backfill on a real Airflow and PostgreSQL, under API faults and kills."""
