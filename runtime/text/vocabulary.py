"""The mapping between symbols and token ids."""

from collections.abc import Mapping, Sequence

# The special ids have no symbol, so a literal `</s>` or `<unk>` in the input is an ordinary word.
EOS_ID = 0  # also the start token and the padding
UNK_ID = 1
FIRST_SYMBOL_ID = 2


class Vocabulary:
    def __init__(self, symbols: Sequence[str], *, is_open: bool = False) -> None:
        self.symbols = tuple(symbols)
        # Open: the training data had out-of-vocabulary symbols, so UNK_ID has been trained.
        self.is_open = is_open
        self.token_to_id = {symbol: index for index, symbol in enumerate(symbols, FIRST_SYMBOL_ID)}

    def __len__(self) -> int:
        return FIRST_SYMBOL_ID + len(self.symbols)

    @classmethod
    def from_counts(cls, counts: Mapping[str, int], max_size: int, min_count: int) -> Vocabulary:
        """Select the `max_size` most frequent symbols that occur at least `min_count` times."""
        ranked_symbols = sorted(counts, key=lambda symbol: (-counts[symbol], symbol))
        symbols = [symbol for symbol in ranked_symbols[:max_size] if counts[symbol] >= min_count]
        return cls(symbols, is_open=len(symbols) < len(counts))
