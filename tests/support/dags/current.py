"""``dag.test()`` runs only a DAG that Airflow finds in its DAGs folder. This file shows it the test's."""

from tests.support.dag_runs import under_test

dag = under_test.get()
