def trials() -> None:
    raise NotImplementedError
