"""What the tests share. Import it as ``tests.support``."""
