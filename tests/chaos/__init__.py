"""`make chaos`: a backfill on Celery workers under API faults and kills, and every action in every phase."""
