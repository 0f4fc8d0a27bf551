"""`words`: the number of words, for lists that have no word penalty."""

from collections.abc import Iterable, Iterator

from agree_decode.runtime.datatypes.device import DeviceOptions
from agree_decode.runtime.datatypes.nbest import NBest, split_words


class WordCount:
    feature_name = "Words"
    reads_source = False

    def score_lists(self, lists: Iterable[NBest]) -> Iterator[list[int]]:
        for nbest_list in lists:
            yield [len(split_words(text)) for text in nbest_list.texts]


def create_feature(argument: str, device_options: DeviceOptions) -> WordCount:
    return WordCount()
