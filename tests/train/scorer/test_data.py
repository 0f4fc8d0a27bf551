from dataclasses import replace

from support.scorer_variants import ATTENTION_OVERRIDES
from support.synthetic_data import TINY_SCORER_SETTINGS

from agree_decode.runtime.formats.corpus import Segment
from agree_decode.train.scorer.corpus import InternedSegments
from agree_decode.train.scorer.data import learn_task


def test_learn_task_covers_alphabet_larger_than_source_subwords():
    segments = [Segment([chr(0x4E00 + offset) * 2], ["t"]) for offset in range(300)] * 2
    task = learn_task(
        InternedSegments.from_segments(segments),
        replace(TINY_SCORER_SETTINGS, **ATTENTION_OVERRIDES),
    )
    assert len({tuple(task.encode_source(segment.source)) for segment in segments}) == 300
