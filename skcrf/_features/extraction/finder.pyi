from ..._matrix import Vocabulary

class ColumnFinder:
    def __init__(self, vocabulary: Vocabulary | None, n_hashed: int, growing: bool) -> None: ...
