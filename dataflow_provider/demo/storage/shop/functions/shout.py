def transform(line: str) -> str:
    return line.upper()
