"""Cut text to size."""


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: max(limit - 1, 0)] + "…"


def without_middle(text: str, limit: int, *, of: int = 0) -> str:
    """Cut a text's middle out, as a Python traceback ends with its exception and a Java one begins with it.

    :param of: The text's length before an earlier cut.
    """
    mark = f"\n [… cut from {of or len(text):,} characters …]\n"
    half = (limit - len(mark)) // 2
    return text if len(text) <= limit else f"{text[:half]}{mark}{text[-half:]}"


def one_line(text: str, limit: int = 300) -> str:
    printable = "".join(c for c in " ".join(text[: 4 * limit].split()) if c.isprintable())
    return shorten(printable, limit)
